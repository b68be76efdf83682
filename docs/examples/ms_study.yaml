# Zero-filling, BART and the consistent model on real MS lesions. docs/results.md says how scans/ is made.
cases: scans/cases.csv
split: all
paper_arms: false
arms:
  R4 zero-filled: {overlays: [r4, naive]}
  R4 BART: {command: [python, bart_espirit.py, "{input}", "{output}"], acceleration: 4}
  R4 consistent: {overlays: [r4, consistent], baseline: R4 BART}
  R8 zero-filled: {overlays: [r8, naive]}
  R8 BART: {command: [python, bart_espirit.py, "{input}", "{output}"], overlays: [r8]}
  R8 consistent: {overlays: [r8, consistent], baseline: R8 BART}
detector: {command: [python, find_spots.py, "{images}", "{heatmaps}"]}
# A patient has about 35 lesions, so the detector may name more candidates than in a prostate.
scoring: {candidates: {most: 100}}
fp_range: [1, 25]
operating_point: 10

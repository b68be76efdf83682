"""The papers that a report may cite, numbered as it cites them."""

SOURCES = {
    "bhadra": "Bhadra S, Kelkar VA, Brooks FJ, Anastasio MA. On hallucinations in tomographic image reconstruction. "
    "IEEE Transactions on Medical Imaging 2021;40(11):3249–3260.",
    "chan": "Chan CC, Haldar JP. Local perturbation responses and checkerboard tests: characterization tools for "
    "nonlinear MRI methods. Magnetic Resonance in Medicine 2021.",
    "efron": "Efron B. Better bootstrap confidence intervals. "
    "Journal of the American Statistical Association 1987;82(397):171–185.",
    "lohuizen": "van Lohuizen Q, Roest C, Simonis FF, et al. Assessing deep learning reconstruction for faster "
    "prostate MRI: visual vs. diagnostic performance metrics. European Radiology 2024.",
    "parigi": "Parigi, Saksena, Seiberlich, Jiang. Adapting the U-net for multi-coil MRI reconstruction. "
    "Proceedings of the ISMRM 2021.",
    "wang": "Wang Z, Bovik AC, Sheikh HR, Simoncelli EP. Image quality assessment: from error visibility to structural "
    "similarity. IEEE Transactions on Image Processing 2004;13(4):600–612.",
    "zbontar": "Zbontar J, et al. fastMRI: an open dataset and benchmarks for accelerated MRI. arXiv:1811.08839, 2018.",
}


class References:
    def __init__(self) -> None:
        self.cited: list[str] = []

    def cite(self, key: str) -> str:
        if SOURCES[key] not in self.cited:
            self.cited.append(SOURCES[key])
        return f"[{self.cited.index(SOURCES[key]) + 1}]"

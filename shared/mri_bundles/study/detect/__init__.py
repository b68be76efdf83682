"""Images to heatmaps: our detector, a command, another bundle or folders of heatmaps."""

"""Images and heatmaps to tables, on one grid and by one set of rules for all arms."""

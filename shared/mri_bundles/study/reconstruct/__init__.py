"""Cases to images: a bundle, a command or a folder gives each arm whole scans on their own grids."""

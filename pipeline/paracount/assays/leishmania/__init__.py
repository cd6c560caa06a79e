"""Host cells and their amastigotes in fluorescence images."""

"""The method of Neves and colleagues (Cytometry A, 2014). docs/methods.md maps its steps to these files."""

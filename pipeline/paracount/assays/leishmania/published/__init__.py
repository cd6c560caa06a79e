"""The method of Neves and colleagues (Cytometry A, 2014). docs/methods-leishmania.md maps its steps."""

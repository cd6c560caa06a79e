"""The method of Rosado and colleagues (Sensors, 2017). docs/methods-malaria.md maps its steps."""

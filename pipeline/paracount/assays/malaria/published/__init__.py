"""The method of Rosado, Correia da Costa, Elias and Cardoso (Sensors, 2017). docs/methods.md lists the departures."""

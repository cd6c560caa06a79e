"""Read plate maps as people and dispensers write them."""

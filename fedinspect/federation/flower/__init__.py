"""The Flower adapter: the only code that may import Flower's private modules."""

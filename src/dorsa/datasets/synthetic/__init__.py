"""Generated hands, for the demo, the tests and runs at scale. No real image goes into them."""

from dorsa.datasets.synthetic.rendering import Framing, Rendering, generate_hand, render_hand
from dorsa.datasets.synthetic.writing import Crowd

__all__ = ["Crowd", "Framing", "Rendering", "generate_hand", "render_hand"]

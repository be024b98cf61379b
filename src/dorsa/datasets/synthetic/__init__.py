"""Generated hands, for the demo, the tests and runs at scale. No real image goes into them."""

from dorsa.datasets.synthetic.rendering import Framing, Rendering, generate_hand, render_hand

__all__ = ["Framing", "Rendering", "generate_hand", "render_hand"]

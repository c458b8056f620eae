"""Events, their stored form, and the state that is folded from them."""

"""The L2MAC machine: the control unit, its journal, and the state folded from it."""

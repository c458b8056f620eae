"""The projects in a store. Each toolchain says how its projects are found, installed and checked."""

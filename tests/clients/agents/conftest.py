from tests.e2e.conftest import engine, rig

__all__ = ["engine", "rig"]

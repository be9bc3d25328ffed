"""Many frames: photo folders, sources, the monitor, the picker and the watcher."""

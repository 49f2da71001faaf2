"""From settings to a summary: `settings` → `plan` → `runner` (`tasks`, `work`) → `store` → `study`."""

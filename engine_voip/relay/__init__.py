"""The standalone relay. `loop`, `bridge`, `config`, `metrics` and `process` serve any front that owns a port."""

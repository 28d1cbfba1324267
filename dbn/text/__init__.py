"""From text to bags of terms."""

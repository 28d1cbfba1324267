"""What can go wrong with a model. Each message is one line that names the cause."""


class ModelError(ValueError):
    """The bytes or the weights are not a usable model."""


class TrainingError(RuntimeError):
    """No model can be made from these documents with these settings."""


class TeacherError(Exception):
    """The teacher cannot be used. Training goes on without it."""

    @classmethod
    def of(cls, error: Exception) -> "TeacherError":
        return cls(f"{type(error).__name__}: {' '.join(str(error).split())[:160]}")

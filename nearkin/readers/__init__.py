"""Files and folders as events. Format libraries are imported only when such a file is met."""

from nearkin.readers.files import file_id, read, total_bytes
from nearkin.readers.source import Note, Refusal, Skipped

__all__ = ["Note", "Refusal", "Skipped", "file_id", "read", "total_bytes"]

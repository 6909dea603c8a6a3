"""Tar files made for the tests."""

import io
import tarfile


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """Each member is a name and its bytes, or the type of a member that has none."""
    with tarfile.open(path, "w", format=format) as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, dict):
                info.type, info.linkname, content = content["type"], content.get("to", ""), b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path

"""Audit paths on their targets. A path may also name an image in a local engine."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from auditor.core.errors import UsageError
from auditor.core.files import temporary_directory
from auditor.core.model.audit import Audit
from auditor.core.paths import engine_image
from auditor.inventory.target.open import open_targets
from auditor.pipeline.audit import audit_install
from auditor.spec.variant import Variant


def audit_paths(
    paths: Sequence[Path], variant: Variant | None, targets: Sequence[Path] = (), **options: Any
) -> Audit:
    """The variant's own targets are added. `options` are those of `audit_install`."""
    systems = [*targets, *map(Path, variant.targets if variant else ())]
    with open_targets(systems, options.get("max_unpacked")) as opened:
        if not (image := next(filter(None, map(engine_image, paths)), None)):
            return audit_install(paths, variant, targets=opened, **options)
        if len(paths) > 1:
            raise UsageError("an image cannot be combined with other paths")
        from auditor.build.engines.docker.export import image_id, save_image

        with temporary_directory() as scratch:
            identifier = image_id(*image)
            archive = scratch / re.sub(r"[^\w.:+-]", "_", image[1].rpartition("/")[2])[-200:]
            save_image(image[0], identifier, archive)
            result = audit_install([archive], variant, targets=opened, **options)
    place = {"roots": [str(paths[0])], "digests": {str(paths[0]): identifier}}
    for install in result.installs:
        install.location = install.location.model_copy(update=place)
    result.location = result.location.model_copy(update=place | {"prefix": "/"})
    return result

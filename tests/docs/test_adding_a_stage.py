"""Follows docs/adding-a-stage.md in a copy of the source tree."""

import os
import re
import shutil
import subprocess

from fixtures.paths import BENIGN_MEME, CAMU_EXECUTABLE, REPOSITORY_ROOT

PAGE = (REPOSITORY_ROOT / "docs" / "adding-a-stage.md").read_text(encoding="utf-8")


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_output_of_the_example_stage_appears_in_explain(prefect_server, uploads, tmp_path):
    from prefect.settings import get_current_settings

    tree = tmp_path / "tree"
    for name in ("camu_lib", "sql"):
        shutil.copytree(REPOSITORY_ROOT / name, tree / name)
    [source] = list_code_blocks("python")
    (tree / re.search(r"Create `(.*?)`", PAGE)[1]).write_text(source)
    registry_path = tree / re.search(r"the list in `(.*?)`", PAGE)[1]
    for diff in list_code_blocks("diff"):
        context, addition = (line[1:] for line in diff.splitlines(keepends=True))
        registry_path.write_text(registry_path.read_text().replace(context, context + addition, 1))

    shutil.copy(BENIGN_MEME, uploads)
    environment = os.environ | {"PYTHONPATH": str(tree), "PREFECT_API_URL": get_current_settings().api.url}
    subprocess.run([CAMU_EXECUTABLE, "scan", uploads, "--depth", "screen"], env=environment, check=True)
    [expected] = list_code_blocks("text")
    assert expected in subprocess.check_output(
        [CAMU_EXECUTABLE, "explain", BENIGN_MEME.name], env=environment, text=True
    )

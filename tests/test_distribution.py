"""jth as it reaches people: the wheel, and the quickstart."""

import json
import subprocess
import sys
import zipfile

from rig.world import ROOT


def test_the_wheel_carries_its_migrations_and_skills(bare, empty_database_url):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", bare.root / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = (bare.root / "dist").glob("jt_harness-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := bare.root / "site")

    environment = bare.env | {
        "PYTHONPATH": str(site),
        "JTH_DATABASE_URL": empty_database_url,
        "EMBEDDING_MODEL": "none",
    }
    where = "from jth.db.migrate import scripts_folder; print(scripts_folder())"
    assert (
        subprocess.check_output([sys.executable, "-c", where], env=environment, text=True)
        == f"{site}/jth/_migrations\n"
    )
    outcome = json.loads(subprocess.check_output([sys.executable, "-m", "jth", "init", "--yes"], env=environment))
    assert ".agents/skills/jth-memo/SKILL.md" in outcome["changed"]
    bare.stop()


def test_the_quickstart_plays_its_example_and_cleans_up(bare, model_folder):
    (scratch := bare.root / "tmp").mkdir()
    play = [sys.executable, ROOT / "scripts" / "play_example.py"]
    steps = subprocess.check_output(play, env=bare.env | {"TMPDIR": str(scratch)}, encoding="utf-8").split("\n$ jth ")

    def output(command):
        return next(step for step in reversed(steps) if step.startswith(command)).partition("\n\n#")[0]

    assert output("memo list").count('"claim_status": "candidate"') == 1
    assert "pnpm, never npm" in output("memo search 'which")
    assert "pnpm, never npm" in output("memo search '安装")
    assert "npm breaks the workspace links" in output("memo read")
    assert "PostgreSQL on port 6432" in output("hook codex < UserPromptSubmit")
    assert list(scratch.iterdir()) == []

"""What a quote may show."""

import pytest

from pinbench.audit.quotes import safe
from pinbench.rules.result import quoted


@pytest.mark.parametrize(
    "text",
    [
        "deploy sk-ant-api03-hunter2hunter2",
        "API_KEY=hunter2 make",
        "export DATABASE='my hunter2'",
        "STRIPE=hunter2hunter2 make",
        'db_password = "a hunter2"',
        'token: str = "hunter2"',
        'secret := "hunter2"',
        '{"apiKey": "hunter2"}',
        'curl -d "{\\"password\\": \\"hunter2\\"}"',
        "curl -H 'Authorization: Bearer hunter2'",
        "curl -H 'X-Api-Key: hunter2'",
        "curl -u me:hunter2 localhost",
        "curl 'localhost/?access_token=hunter2'",
        "git clone https://me:hunter2@example.invalid/a",
        "login --password hunter2",
        "docker login -u me -p hunter2",
        "aws configure set aws_secret_access_key hunter2",
        "npm config set //example.invalid/:_authToken hunter2",
        "git clone https://hunter2@example.invalid/a",
        "redis-cli -a hunter2 ping",
        "gh secret set DEPLOY --body hunter2",
        "mysql -u root -phunter2",
        "echo open hunter2 sesame",
        f"echo {'x' * 75} open hunter2 sesame and more",
        f"echo {'x' * 70} PASSWORD='hunter2 is only the start of it'",
    ],
)
def test_a_secret_is_redacted_wherever_the_quote_is_cut(text, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "open  hunter2 sesame")
    shown = safe(f"ran {quoted(text)}")
    assert "[redacted]" in shown
    assert "hunter2" not in shown
    assert "hunter2" not in safe(text, len(text) - 3)


@pytest.mark.parametrize(
    "text",
    [
        "HUSKY=0 git commit -m 'Fix the parser' --no-verify",
        "if key == other: pass",
        "git push -u origin main",
        "cat /srv/workspace/a /workspaces/b",
    ],
)
def test_an_ordinary_command_stays_whole(text):
    assert safe(text) == text


def test_paths_start_at_the_project_and_control_characters_are_spelled_out():
    assert safe("cd /workspace && cat /workspace/a.py\x1b[2J\n") == "cd . && cat a.py\\x1b[2J"

import subprocess
import sys

import pytest

from camu_lib.review import routes
from camu_lib.types import CamuError
from fixtures.review_client import PASSWORD, ReviewClient

pytestmark = pytest.mark.slow


def test_every_route_needs_a_login_and_the_right_role(start_review, log_in, camu):
    url = start_review()
    visitor, moderator = ReviewClient(url), log_in(url, "m1")
    for route in (*routes.router.routes, *routes.platform_router.routes):
        [method], path = route.methods, route.path.replace("{sha256}", "0" * 64)
        assert visitor.request(method, path, json={}).status_code == (401 if path.count("/") > 1 else 303), path
    assert "default-src 'none'" in visitor.get("/login").headers["content-security-policy"]
    assert [moderator.get(path).status_code for path in ("/", "/dashboard", "/docs")] == [200, 403, 404]
    assert moderator.post("/api/appeals", json={"uri": "a"}).status_code == 401
    assert moderator.post("/api/next", json={}, headers={"x-csrftoken": "forged"}).status_code == 403

    token = start_review.message.partition("token=")[2]
    assert visitor.post("/api/login", json={"token": token, "password": "short"}).status_code == 400
    visitor.call("login", token=token, password=PASSWORD)
    assert visitor.get("/dashboard").status_code == 200
    assert "has been used" in visitor.post("/api/login", json={"token": token, "password": PASSWORD}).text
    stolen_cookie = visitor.cookies["camu_session"]
    visitor.call("logout")
    assert ReviewClient(url, cookies={"camu_session": stolen_cookie}).get("/").status_code == 303

    camu("users", "remove", "m1")
    assert moderator.get("/").status_code == 303
    camu("users", "add", "m1")
    assert moderator.get("/").status_code == 303
    assert camu("users", "list").out.split()[3:] == ["admin", "admin", "True", "m1", "moderator", "False"]


def test_wrong_passwords_are_throttled(start_review, log_in, monkeypatch):
    monkeypatch.setattr("camu_lib.review.access.MAX_LOGIN_FAILURES", 2)
    client = log_in(start_review(), "throttled")
    passwords = (PASSWORD, "wrong", "wrong", PASSWORD)
    responses = [client.post("/api/login", json={"name": "Throttled", "password": text}) for text in passwords]
    assert [response.status_code for response in responses] == [200, 401, 401, 429]


@pytest.mark.parametrize(("proxy", "expected"), [("127.0.0.0/8", [200, 403]), ("10.0.0.1", [303, 303])])
def test_only_a_listed_proxy_may_name_the_user(start_review, camu, proxy, expected):
    camu("users", "add", "m1")
    client = ReviewClient(start_review(trusted_proxies=[proxy], user_header="X-User"))
    headers = [{"x-user": name, "x-forwarded-for": "10.0.0.1"} for name in ("m1", "stranger")]
    assert [client.get("/", headers=item).status_code for item in headers] == expected


def test_other_addresses_need_tls_or_a_proxy(start_review):
    with pytest.raises(CamuError, match=r"needs review\.tls_certificate"):
        start_review(host="0.0.0.0")
    # This address is on loopback, and is not one that CAMU takes to be.
    url = start_review(host="127.0.0.2", trusted_proxies=["10.0.0.1"]).replace("127.0.0.1", "127.0.0.2")
    assert ReviewClient(url).get("/login").status_code == 403


def test_tls_makes_the_cookies_secure(start_review, tmp_path):
    from distributed import Security

    security = Security.temporary()
    (tmp_path / "server.pem").write_text(security.tls_client_key + security.tls_client_cert)
    url = start_review(tls_certificate=tmp_path / "server.pem").replace("http:", "https:")
    assert [cookie.secure for cookie in ReviewClient(url, verify=False).cookies.jar] == [True]


def test_the_server_imports_no_torch():
    code = "import sys, camu_cli.review, camu_lib.matching.reposts; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

import shutil
import ssl

import pytest
import urllib3

from queueworker.sandbox.processes import free_port, running
from tests.dashboard.conftest import Dashboard
from tests.dashboard.test_truth import TABS
from tests.support.rig import own_rig, until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
CONFIG = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; ssl_certificate {folder}/apiserver.crt; ssl_certificate_key {folder}/apiserver.key;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl;
    location /ops/fleet/ {{ proxy_pass {url}/; }}
  }}
  server {{
    listen 127.0.0.1:{other} ssl;
    location / {{ proxy_pass {url}; proxy_set_header Host $http_host; }}
  }}
}}"""
LOGIN = urllib3.make_headers(basic_auth="x:sesame")
ADDRESSES = """return [...document.querySelectorAll("a[href], link, script")].map(
  (each) => new URL(each.getAttribute("href") ?? each.getAttribute("src"), document.baseURI).pathname)"""
IS_STYLED = "return getComputedStyle(document.querySelector('nav')).display == 'flex'"


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_every_page_works_behind_tls_and_under_a_path_and_opens_without_redis(browser):
    with own_rig() as rig:
        rig.configure(dashboard={"actions": True})
        rig.fleet.add_node("n-1")
        rig.start()
        url, port, other = (
            Dashboard(rig, {"QUEUEWORKER_DASHBOARD_PASSWORD": "sesame"}).url,
            free_port(),
            free_port(),
        )
        (config := rig.directory / "nginx.conf").write_text(
            CONFIG.format(folder=rig.cluster.directory, url=url, port=port, other=other)
        )
        rig.enter_context(
            running([NGINX, "-p", rig.directory, "-c", config, "-e", "stderr"], rig.directory / "nginx.log")
        )
        tls = ssl.create_default_context(cafile=rig.cluster.certificate)
        client = rig.enter_context(
            urllib3.PoolManager(ssl_context=tls, retries=urllib3.Retry(8, redirect=False, backoff_factor=0.1))
        )
        browser.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})

        for host, prefix in ((f"127.0.0.1:{port}", "/ops/fleet"), (f"127.0.0.1:{other}", "")):
            root, linked = f"https://{host}{prefix}", set()
            assert client.request("GET", f"{root}/nodes").status == 401
            for path in ("/", *TABS, "/plan", "/nights", "/keys/config/n-1", "/nodes/n-1"):
                browser.get(f"https://x:sesame@{host}{prefix}{path}")
                assert browser.execute_script(IS_STYLED), path
                linked.update(browser.execute_script(ADDRESSES))
            answers = {
                path: client.request("GET", f"https://{host}{path}", headers=LOGIN).status for path in linked
            }
            assert {path for path, status in answers.items() if status != 200} <= {
                f"{prefix}/act/{name}" for name in ("skip", "expedite")
            }
            browser.click("#requeue-node-btn")
            browser.shows("Requeued")
            browser.click("a[href*='act/pause']")
            browser.type("[name=reason]", "through nginx\n")
            browser.shows("That is done")
            rig.cli("resume", "--node", "n-1")
            until(lambda: not rig.status()["pauses"])
            foreign = LOGIN | {"Sec-Fetch-Site": "cross-site"}
            assert (
                client.request("POST", f"{root}/act/pause", headers=foreign, fields={"reason": "x"}).status
                == 403
            )

        rig.redis_process.kill()
        browser.execute_cdp_cmd("Network.clearBrowserCache", {})
        browser.get(f"https://127.0.0.1:{port}/ops/fleet/plan")
        browser.shows("queueworker pause --reason TEXT")
        assert browser.execute_script(IS_STYLED)

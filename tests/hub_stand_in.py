"""A small Hub on the loopback interface, enough for the real client to push models and pull them.

    with HubStandIn() as hub:
        subprocess.run([sys.executable, "-c", "..."], env=hub.environment(tmp_path))
        assert "config.json" in hub.repos["someone/model"].files

The client reads HF_ENDPOINT when it is imported, hence the subprocess.
"""

import base64
import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USER, TOKEN = "someone", "stand-in-token"  # The one account. A repo id without an owner is this user's.
REPO = r"(?P<repo>[^/]+/[^/]+)"


@dataclass
class Repo:
    private: bool = False
    files: dict[str, bytes] = field(default_factory=dict)
    commits: list[str] = field(default_factory=list)  # Their messages. Every revision serves the newest files.

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()


class HubStandIn(ThreadingHTTPServer):
    """`repos` maps ids to `Repo`s. With `refuse_uploads`, repos can be created but not written to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos: dict[str, Repo] = {}
        self.refuse_uploads = False
        self.asked: list[str] = []  # The path of every request.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def environment(self, home, token=TOKEN):
        """For a subprocess that talks to this Hub and caches in `home`. `token=None` is not logged in."""
        settings = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        return inherited | settings | ({"HF_TOKEN": token} if token else {})


class Refusal(Exception):
    """Its arguments are the HTTP status, the Hub's error code and a message."""


class Routes(BaseHTTPRequestHandler):
    server: HubStandIn

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.extra_headers = {}
        self.server.asked.append(self.path)
        try:
            status, content = 200, self.route()
        except Refusal as refusal:
            status, code, message = refusal.args
            self.extra_headers |= {"X-Error-Code": code, "X-Error-Message": message}
            content = {"error": message, "url": getattr(self, "existing_url", None)}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **self.extra_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *args):
        pass

    def route(self):
        routes = {
            "/api/whoami-v2": self.who_am_i,
            "/api/validate-yaml": lambda: {"errors": [], "warnings": []},
            "/api/repos/create": self.create,
            f"/api/models/{REPO}/preupload/[^/]+": self.preupload,
            f"/api/models/{REPO}/commit/[^/]+": self.commit,
            f"/api/models/{REPO}/tree/[^/]+/?(?P<folder>.*)": self.tree,
            f"/api/models/{REPO}(?:/revision/[^/]+)?": self.info,
            f"/{REPO}/resolve/[^/]+/(?P<path>.+)": self.download,
        }
        for pattern, handler in routes.items():
            if match := re.fullmatch(pattern, unquote(urlsplit(self.path).path)):
                return handler(**match.groupdict())
        raise Refusal(404, "NoRoute", f"The stand-in does not serve {self.path}")

    @property
    def logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def readable(self, repo):
        found = self.server.repos.get(repo)
        if found is None or (found.private and not self.logged_in):
            raise Refusal(404, "RepoNotFound", "Repository not found")
        return found

    def writable(self, repo):
        self.who_am_i()
        if self.server.refuse_uploads:
            raise Refusal(403, "Forbidden", "You do not have the rights to write to this repository")
        return self.readable(repo)

    def who_am_i(self):
        if not self.logged_in:
            raise Refusal(401, "Unauthorized", "Invalid username or password.")
        return {"type": "user", "name": USER, "orgs": [], "auth": {"accessToken": {"role": "write"}}}

    def create(self):
        self.who_am_i()
        request = json.loads(self.body)
        repo = f"{request['organization'] or USER}/{request['name']}"
        url = f"{self.server.url}/{repo}"
        if repo in self.server.repos:  # It keeps its visibility, as on the real Hub.
            self.existing_url = url
            raise Refusal(409, "Conflict", "You already created this model repo")
        self.server.repos[repo] = Repo(private=request.get("visibility") == "private")
        return {"url": url}

    def preupload(self, repo):
        self.writable(repo)
        mode = {"uploadMode": "regular", "shouldIgnore": False}  # No LFS: the weights come inside the commit.
        return {"files": [{"path": file["path"], **mode} for file in json.loads(self.body)["files"]]}

    def commit(self, repo):
        found = self.writable(repo)
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "header":
                found.commits.append(line["value"]["summary"])
            elif line["key"] == "deletedFile":
                del found.files[line["value"]["path"]]
            else:
                found.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        return {"commitUrl": f"{self.server.url}/{repo}/commit/{found.sha}", "commitOid": found.sha}

    def info(self, repo):
        found = self.readable(repo)
        siblings = [{"rfilename": path} for path in found.files]
        return {"id": repo, "sha": found.sha, "private": found.private, "siblings": siblings}

    def tree(self, repo, folder):
        files = self.readable(repo).files
        inside = [path for path in files if not folder or path.startswith(f"{folder}/")]
        if folder and not inside:
            raise Refusal(404, "EntryNotFound", "Entry not found")
        return [{"type": "file", "path": path, "size": len(files[path]), "oid": oid(files[path])} for path in inside]

    def download(self, repo, path):
        found = self.readable(repo)
        self.extra_headers["X-Repo-Commit"] = found.sha
        if path not in found.files:
            raise Refusal(404, "EntryNotFound", "Entry not found")
        self.extra_headers["ETag"] = f'"{oid(found.files[path])}"'
        return found.files[path]


def oid(content):
    return hashlib.sha1(content).hexdigest()

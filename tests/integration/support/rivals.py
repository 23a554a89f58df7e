"""Races that the Python client is sure to meet."""

from lance_commit.reading._version import Endpoint


def rivals_before_commits(monkeypatch):
    """Gives a function that lets rivals commit, one ahead of each of the next commits, when its
    work is already done. That function returns a list of those commits' bodies, which grows."""
    commit = Endpoint.commit

    def arrange(*rivals):
        waiting, busy, sent = list(rivals), [], []

        def late_commit(endpoint, body, key):
            if not busy:
                sent.append(body)
            if waiting and not busy:
                busy.append(True)
                waiting.pop(0)()
                busy.clear()
            return commit(endpoint, body, key)

        monkeypatch.setattr(Endpoint, "commit", late_commit)
        return sent

    return arrange

from contextlib import nullcontext

import pytest

from jegal.errors import JegalError
from jegal.pipelines import embed


@pytest.mark.parametrize("kind", ["manifest", "corpus"])
def test_an_input_that_other_nodes_cannot_see_is_refused_before_the_work(
    cli, monkeypatch, model_folder, manifest, corpus, kind
):
    def unseen(location, writable):
        raise JegalError(f"a node cannot see {location}")

    monkeypatch.setattr(embed, "ray_session", nullcontext)
    monkeypatch.setattr(embed, "check_shared", unseen)
    source = manifest if kind == "manifest" else corpus.root
    said = cli("embed", model_folder, source, "--out=all.parquet", status=2).err
    assert said == f"jegal: a node cannot see {source}\n"

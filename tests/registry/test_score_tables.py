from jegal.registry.score_tables import score_table, table_keys, with_table


def table(key, value=95.66):
    figures = {"spotting": value, "spotting_chance": 3, "sync": 5, "sync_low": 4, "sync_high": 6}
    return score_table(key, ["spotting", "sync"], figures, True, "#/link")


def test_a_score_stands_beside_the_controls_that_it_has():
    assert table("test").splitlines() == [
        "**Scores on `test`** (synthetic data). [All scores](#/link)",
        "",
        "```",
        "Percent         Score          95%   Chance",
        "test_spotting    95.7                   3.0",
        "test_sync         5.0   4.0 to 6.0",
        "```",
    ]


def test_scoring_again_replaces_one_table_and_keeps_what_a_user_wrote():
    first = with_table(with_table("A card.", table("test", 11)), table("validation", 22))
    second = with_table(first + "\n\nMy `note`.", table("test", 33))
    parts = ["A card.", table("validation", 22), "My `note`.", table("test", 33)]
    assert second == "\n\n".join(parts)


def test_the_oldest_tables_make_room():
    text = "A card."
    for number in range(50):
        text = with_table(text, table(f"{number}.test"))
    assert text.startswith("A card.")
    assert 4700 < len(text) <= 5000
    assert ("0.test" in table_keys(text), "49.test" in table_keys(text)) == (False, True)

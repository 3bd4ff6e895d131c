from camu_lib.classifier.text_normalization import normalize_text
from camu_lib.training.data.general_examples import generate_general_examples, read_regression_set


def test_examples_are_distinct_reproducible_and_complete():
    labels = generate_general_examples(3000, 0.25, "seed")
    assert labels == generate_general_examples(3000, 0.25, "seed")
    assert len({label.text for label in labels}) == 3000
    assert 0.2 < sum(label.hateful for label in labels) / 3000 < 0.3
    assert not any("{" in label.text for label in labels)


def test_regression_set_is_balanced_and_is_not_replayed():
    labels = read_regression_set()
    assert 2 * sum(label.hateful for label in labels) == len(labels)
    replayed = {normalize_text(label.text) for label in generate_general_examples(1000, 0.5, "replay")}
    assert not replayed & {normalize_text(label.text) for label in labels}

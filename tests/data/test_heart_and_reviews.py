import pandas as pd
import pytest

from spurious_utils.data import load_edited_reviews, load_heart_disease

DAMAGES = [
    lambda content: b"",
    lambda content: content[:-3],
    lambda content: b"<html>Sign in</html>",
    lambda content: content.decode().encode("utf-16"),
    lambda content: content + content.replace(b"\n", b",1\t1\n") + b"x",
]


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("subfolder", ["", "heart-disease"])
def test_each_patient_keeps_hospital_gaps_and_zeros(tmp_path, tiny_heart, subfolder):
    write(tmp_path / subfolder, tiny_heart)
    heart = load_heart_disease(tmp_path)
    patients = heart.frame.set_index("age").sort_index()
    assert list(patients["hospital"][::2]) == ["Cleveland", "Budapest", "Zurich", "Long Beach"]
    assert list(patients["label"]) == [0, 1] * 4
    assert list(patients["cholesterol"]) == [0, 240] * 4
    assert list(patients["thal"].isna()) == [True, False] * 4
    assert (heart.X_train.shape, heart.X_test.shape) == ((6, 13), (2, 13))
    assert heart.y_test.equals(heart.frame.loc[heart.X_test.index, "label"])


@pytest.mark.parametrize("subfolder", ["", "edited-reviews", "sentiment/combined/paired"])
def test_each_review_is_followed_by_its_edit(tmp_path, tiny_reviews, subfolder):
    write(tmp_path / subfolder, tiny_reviews)
    reviews = load_edited_reviews(tmp_path)
    expected = {
        "text": ['A "dull" dev.\nNo.', "A naïve, fine dev."],
        "label": [0, 1],
        "edited": [False, True],
        "pair": [1, 1],
        "split": ["dev", "dev"],
    }
    pd.testing.assert_frame_equal(reviews[2:4], pd.DataFrame(expected, index=range(2, 4)))
    assert list(reviews["split"][::2]) == ["train", "dev", "test"]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["processed.va.data", "dev_paired.tsv"])
def test_a_damaged_file_is_named(tmp_path, tiny_heart, tiny_reviews, name, damage):
    files = tiny_heart | tiny_reviews
    write(tmp_path, files | {name: damage(files[name])})
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        (load_heart_disease if name in tiny_heart else load_edited_reviews)(tmp_path)


def test_reviews_that_are_no_longer_in_pairs_are_refused(tmp_path, tiny_reviews):
    rows = "".join(f"Negative\tDull.\t{pair}\n" for pair in (1, 2, 1, 2))
    write(
        tmp_path, tiny_reviews | {"dev_paired.tsv": f"Sentiment\tText\tbatch_id\n{rows}".encode()}
    )
    with pytest.raises(ValueError, match="each review followed by its edit"):
        load_edited_reviews(tmp_path)


@pytest.mark.parametrize("load", [load_heart_disease, load_edited_reviews])
def test_without_the_files_the_download_is_offered(tmp_path, load):
    for folder in (None, tmp_path):
        with pytest.raises(FileNotFoundError, match="download=True"):
            load(folder)

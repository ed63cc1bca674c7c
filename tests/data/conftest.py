import struct

import pytest


@pytest.fixture
def tiny_mnist():
    """MNIST's four files by name. Each image is black but for row 2, column 5."""
    files = {}
    for part, labels in {"train": [7, 0, 1], "t10k": [1, 9]}.items():
        pixels = b"".join(bytes(61) + bytes([255 - label]) + bytes(722) for label in labels)
        files[f"{part}-images-idx3-ubyte"] = struct.pack(">4I", 2051, len(labels), 28, 28) + pixels
        files[f"{part}-labels-idx1-ubyte"] = struct.pack(">2I", 2049, len(labels)) + bytes(labels)
    return files


@pytest.fixture
def tiny_drug_file():
    """One respondent for each drug (their "age") and each level of use (their "gender")."""
    lines = []
    for drug in range(19):
        for level in range(7):
            answers = [f"CL{level if other == drug else 0}" for other in range(19)]
            lines.append(",".join(map(str, [len(lines), drug, level, *[0.5] * 10, *answers])))
    return "\n".join([*lines, ""]).encode()


@pytest.fixture
def tiny_heart():
    """Two made-up patients in each hospital. Their age tells the file: 10 to 11, 20 to 21, ..."""
    files = {}
    for k, name in enumerate(["cleveland", "hungarian", "switzerland", "va"], 1):
        lines = f"{k}0.0,1,4,120,0,?,0,150,0,.5,?,?,?,0\n{k}1,0,2,130,240,0,1,99,1,2,2,1,7,{k}\n"
        files[f"processed.{name}.data"] = lines.encode()
    return files


@pytest.fixture
def tiny_reviews():
    """One made-up pair in each split."""
    pair = 'Negative\t"A ""dull"" {0}.<br />No."\t7\nPositive\tA naïve, fine {0}.\t7\n'
    return {
        f"{split}_paired.tsv": ("Sentiment\tText\tbatch_id\n" + pair.format(split)).encode()
        for split in ["train", "dev", "test"]
    }

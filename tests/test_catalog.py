import h5py

from vsbench.datasets.catalog import load_standard_videos


def test_tvsum_titles_and_categories_match_the_original_file(data):
    with h5py.File(data / "ydata-tvsum50.mat") as file:
        columns = [
            [bytes(file[cell][:, 0].tolist()).decode() for cell in file[f"tvsum50/{name}"][:, 0]]
            for name in ("video", "category", "title")
        ]
    expected = {name: (code, title.strip('"')) for name, code, title in zip(*columns, strict=True)}
    videos = load_standard_videos("tvsum").values()
    assert {video.name: (video.category[-3:-1], video.title) for video in videos} == expected

import pytest

from newbob.data.speech.listing import list_recordings
from newbob.utils.errors import UserError


def test_folders_name_speakers_and_stray_files_are_ignored(studio):
    for name in ("wav48/ann/book/1.WAV", "wav48/bob/2.flac"):
        studio.save(name)
    for name in (".DS_Store", "wav48/bob/._2.flac", "wav48/bob/2.txt"):
        (studio.data / name).write_text("stray")
    found = [(item.name, item.speaker) for item in list_recordings(studio.data)]
    assert found == [("wav48/ann/book/1", "ann"), ("wav48/bob/2", "bob")]


def test_a_kaldi_folder_lists_paths_from_itself_or_the_working_directory(studio, monkeypatch):
    paths = [studio.save(name) for name in ("kaldi/a b.wav", "audio/c.wav", "d.wav")]
    lines = f"\ufeffu1 a b.wav\r\n\r\nu2\taudio/c.wav \r\nu3 {paths[2]}"
    (studio.data / "kaldi/wav.scp").write_text(lines, encoding="utf-8")
    (studio.data / "kaldi/utt2spk").write_text("u1 ann\nu2 ann\nu3 bob\n")
    monkeypatch.chdir(studio.data)
    found = [item[:3] for item in list_recordings(studio.data / "kaldi")]
    assert found == [("u1", paths[0], "ann"), ("u2", paths[1], "ann"), ("u3", paths[2], "bob")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("u2 flac -dc b.flac |", "commands"),
        ("u2 gone.wav", "there is no file 'gone.wav'"),
        ("u1 a.wav", "a name of its own"),
        ("a.wav", "a name of its own"),
    ],
)
def test_a_bad_scp_line_is_named(studio, line, message):
    scp = studio.save("a.wav").with_name("wav.scp")
    scp.write_text(f"u1 a.wav\n{line}\n")
    with pytest.raises(UserError, match=f"wav.scp, line 2: .*{message}"):
        list_recordings(scp)


@pytest.mark.parametrize(
    "text",
    [
        "path\nfirst take.wav\nsub/mean.wav\n",
        "path\nfirst take.wav\nsub\\mean.wav\nfirst take.wav\n",
        "\ufeffSpeaker;Path\r\nann;first take.wav\r\nbob;sub/mean.wav\r\n;\r\n",
    ],
)
def test_a_manifest_keeps_every_row_however_it_was_saved(studio, text):
    paths = [studio.save("first take.wav"), studio.save("sub/mean.wav")]
    (manifest := studio.data / "list.csv").write_text(text, encoding="utf-8")
    assert [item.path for item in list_recordings(manifest)] == paths


def test_a_manifest_of_pairs_labels_test_clips(studio):
    studio.paired(2)
    (manifest := studio.data / "pairs.csv").write_text(
        "clean,noisy,snr,noise_type\nclean/u0.wav,noisy/u0.FLAC,,\n"
        "clean/u1.wav,noisy/u1.FLAC,-2.5,bus\n"
    )
    clips = studio.test_sets(data=None, demo_speakers=4, test_sets={"mine": manifest})["mine"]
    assert [(c.name, c.snr, c.noise_type) for c in clips] == [
        ("u0", None, None),
        ("u1", -2.5, "bus"),
    ]
    batch = studio.batch(data=manifest)
    assert (batch["noisy"] == 2 * batch["clean"]).all() and batch["clean"].any()


def test_a_manifest_row_with_a_bad_snr_is_named_and_not_dropped(studio):
    studio.paired(2)
    (manifest := studio.data / "list.csv").write_text(
        "path,snr\nclean/u0.wav,low\nclean/u1.wav,5\n"
    )
    with pytest.raises(UserError, match="list.csv, line 2"):
        list_recordings(manifest)


def test_keys_of_a_list_cannot_lead_clips_out_of_their_folder(studio):
    studio.paired(2)
    (folder := studio.data / "lists").mkdir()
    (folder / "clean.scp").write_text("../a ../clean/u0.wav\n/b ../clean/u1.wav\n")
    (folder / "noisy.scp").write_text("../a ../noisy/u0.FLAC\n/b ../noisy/u1.FLAC\n")
    clips = studio.test_sets(data=None, demo_speakers=4, test_sets={"mine": folder})["mine"]
    assert [clip.name for clip in clips] == ["_./a", "_/b"]

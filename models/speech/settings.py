"""The settings of the speech networks, and all speech settings together."""

from dataclasses import dataclass
from typing import Literal

from newbob import Settings, Stage, UserError, group, none_of, one_of, setting
from newbob.data.speech.settings import Signal, SpeechDataParams
from newbob.models.speech.inference.settings import SpeechInferenceParams
from newbob.models.speech.loss_settings import DUAL, SpeechLossParams
from newbob.utils.params import MAX_RATE

RUMBLE_HZ = 60

_LOSSES_OF_TRAIN_TYPE = {"BOTH": (), "MASKNET": ("mask",), "LOGBIASNET": ("log_bias",)}
_RECURRENT = none_of("network", "TRANSFORMER")
_BANDS = one_of("model", "BandNet")
_LSTM = one_of("network", "BLSTM", "UNILSTM")
_ANY_LSTM = _LSTM | (DUAL & one_of("log_bias_network", "BLSTM"))


@group("weights")
class Input(Signal):
    """What the network reads."""

    input_type: Literal["mag", "logmag", "lognorm"] = setting(
        "mag", "The network reads magnitudes, their log with the log bias, or a plain scaled log."
    )
    input_scale: float = setting(
        1.0, "Multiplies the input. mag is only about 0.02, which slows early learning.", above=0
    )
    input_mean: Literal["keep", "remove", "both", "running"] = setting(
        "keep",
        "Whether each bin of the input has its mean over time; both joins the two, and running "
        "does so with a causal mean.",
    )
    normalize_input: bool = setting(
        True, "The input is brought to one level, and silent frames count in no mean."
    )

    @property
    def bins(self) -> int:
        """Frequencies in a frame."""
        return self.fft_size // 2 + 1


@group("weights")
class Layers(Settings):
    """The sequence network."""

    network: Literal["BLSTM", "BGRU", "UNILSTM", "UNIGRU", "TRANSFORMER"] = setting(
        "BLSTM", "The sequence network; UNI runs forward only."
    )
    rnn_layers: int = setting(2, "Recurrent layers.", minimum=1, maximum=32, when=_RECURRENT)
    rnn_size: int = setting(
        512, "Units in each direction, or the Transformer's width.", minimum=1, maximum=8192
    )
    peepholes: bool = setting(True, "An LSTM's gates also see its cell.", when=_ANY_LSTM)
    projection: int | None = setting(
        None, "Project an LSTM's output to this width.", minimum=1, maximum=8192, when=_LSTM
    )
    dropout: float = setting(0.2, "Share of activations dropped in training.", minimum=0, below=1)
    full_band_size: int = setting(
        0, "Units of a layer over all bands; 0 for none.", minimum=0, maximum=8192, when=_BANDS
    )
    band_encoder_size: int = setting(
        0,
        "Units of a layer within each band, which also gates the output; 0 for none.",
        minimum=0,
        maximum=8192,
        when=_BANDS,
    )

    @property
    def forward_only(self) -> bool:
        """Whether the body never reads later frames."""
        return self.network.startswith("UNI")


@group("weights", when=one_of("network", "TRANSFORMER"))
class Transformer(Layers):
    """The Transformer."""

    transformer_blocks: int = setting(4, "Blocks of the Transformer.", minimum=1, maximum=64)
    transformer_heads: int = setting(8, "Attention heads; must divide rnn_size.", minimum=1)
    transformer_inner_size: int = setting(1024, "Width inside a block.", minimum=1, maximum=10**9)


@group("weights", when=none_of("model", "BandNet"))
class Body(Transformer, Input):
    """What surrounds the sequence network."""

    look_ahead: int = setting(0, "Frames read before one is answered for.", minimum=0, maximum=1000)
    time_convolution: int = setting(
        0, "Frames in a linear convolution after the body; 0 for none.", minimum=0, maximum=255
    )

    def check(self) -> None:
        super().check()
        if self.projection and not _LSTM.holds(self):
            raise UserError(
                "projection is set, but only an LSTM has a projection and network is "
                f"'{self.network}'. Set projection=None, or choose 'BLSTM' or 'UNILSTM'."
            )
        if self.network == "TRANSFORMER" and self.rnn_size % self.transformer_heads:
            raise UserError(
                f"transformer_heads={self.transformer_heads} must divide rnn_size={self.rnn_size}."
            )


@group("weights", when=none_of("model", "BandNet"))
class Mask(Input):
    """The mask."""

    mask_position: Literal["mag", "logmag"] = setting("mag", "What the mask multiplies.")
    decoding_mask_position: Literal["mag", "logmag"] | None = setting(
        None, "Replaces mask_position at inference.", free=True
    )
    mask_activation: Literal["relu", "linear", "sigmoid"] = setting(
        "relu", "The mask's last function; linear lets it be negative."
    )
    init_mask_value: float = setting(0.0, "The mask layer's bias at the start.")
    estimate_bias: float = setting(0.0, "Added to what the mask multiplies.", minimum=0)


@group("weights", when=DUAL)
class LogBiasNetwork(Settings):
    """The network that chooses the log bias."""

    train_type: Literal["BOTH", "MASKNET", "LOGBIASNET"] = setting(
        "BOTH", "Which of DualNet's networks are trained, unless stages say so.", defines_loss=True
    )
    log_bias_network: Literal["BLSTM", "BGRU"] = setting("BLSTM", "Its kind.")
    log_bias_rnn_layers: int = setting(2, "Its layers.", minimum=1, maximum=32)
    log_bias_rnn_size: int = setting(256, "Its units in each direction.", minimum=1, maximum=8192)
    log_bias_attention_size: int = setting(1024, "Its attention's width.", minimum=1, maximum=8192)
    log_bias_loss: Literal["RELATED_MSE", "SPEC_MSE_FLEXIBLE_POW_C"] = setting(
        "RELATED_MSE", "Its loss, on mag.", defines_loss=True
    )
    log_bias_learning_rate: float | None = setting(
        None, "Its rate; None for learning_rate.", above=0, below=MAX_RATE
    )


@group("inference")
class Audio(Settings):
    """From an estimate to audio, in validation too."""

    phase: Literal["MIXED", "GRIFFIN_LIM", "ESTIMATE"] | None = setting(
        None, "The output's phase; None for ESTIMATE if the model has one, else MIXED."
    )
    griffin_lim_iterations: int = setting(
        50,
        "Iterations of Griffin-Lim.",
        minimum=1,
        maximum=10000,
        when=one_of("phase", "GRIFFIN_LIM"),
    )
    rumble_cut_db: float | None = setting(
        None,
        f"Bins below {RUMBLE_HZ} Hz are turned down by just this much; None for no cut.",
        minimum=0,
        when=none_of("phase", "GRIFFIN_LIM"),
    )
    validation_scores: tuple[Literal["si_sdr", "pesq", "stoi"], ...] = setting(
        (), "Scores of the validation audio, logged each epoch."
    )


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(
    SpeechInferenceParams, Audio, SpeechLossParams, LogBiasNetwork, Mask, Body, SpeechDataParams
):
    """All groups that a speech model may read."""

    batch_size: int = 64

    @property
    def uses_log_bias(self) -> bool:
        """Whether the log bias enters training."""
        return "logmag" in (self.input_type, self.label_type, self.mask_position)

    def training_stages(self) -> tuple[Stage, ...]:
        return self.stages or (Stage(losses=_LOSSES_OF_TRAIN_TYPE[self.train_type]),)

    def check(self) -> None:
        super().check()
        if self.log_bias_trainable and not (self.uses_log_bias and self.init_log_bias):
            raise UserError(
                "With log_bias_trainable, the bias must get a gradient. Set init_log_bias above 0, "
                "for example to 10000, and input_type, label_type or mask_position to 'logmag'."
            )

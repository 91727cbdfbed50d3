"""What known kinds of secret look like.

Each pattern starts with a literal, which is what makes it fast, and matches fewer than REACH bytes,
which is what lets a stream be cleaned in pieces. What it replaces (its group, if it has one) holds
no quote and no half of an escape, so JSON stays valid. Only a private key spans lines.
"""

REACH = 16_384
KEY_BLOCK_START = b"-----BEGIN "

_KEY_LABEL = rb"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_BEARER = rb"[\w.~+/=-]"
_ASSIGNED = rb"""[\\"' :=]{1,12}([A-Za-z0-9+/=]{40,4096})"""
# `sk-` also ends words such as "task-". A letter before it may end an escape or a colour, though.
_STARTS_A_WORD = rb"(?:(?<![A-Za-z]sk-)|(?<=\\[nrt]sk-)|(?<=\dmsk-))"

# Every pattern costs a pass over the data. So patterns are grouped under a sign that all their
# matches hold, and are tried only where one pass has found that sign.
SHAPES: dict[bytes, tuple[bytes, ...]] = {
    rb"-(?:(?<=sk-)|(?<=xox.-)|(?<=xapp-)|(?<=GOCSPX-)|BEGIN )": (
        # Anthropic and OpenAI
        rb"sk-(?:ant-[a-z]{2,8}\d\d-[\w-]{8,512}|[A-Za-z0-9]{32,512}|"
        + _STARTS_A_WORD
        + rb"(?:ant|proj|svcacct|admin|or)-[\w-]{20,512})",
        # Slack
        rb"x(?:ox[abeoprs]|app)-\d[A-Za-z0-9-]{9,512}",
        # Google
        rb"GOCSPX-[\w-]{20,512}",
        # A private key, whole or cut short
        KEY_BLOCK_START
        + _KEY_LABEL
        + rb'(?:(?:[^"-]|-(?!----)){16,16000}-----END '
        + _KEY_LABEL
        + rb"|(?:(?:\s|\\{1,4}[rn]){0,4}[A-Za-z0-9+/=]{16,76}){1,160})",
    ),
    rb"_(?<=(?:gh.|hub|npm|AWS|aws)_)": (
        rb"gh[pousr]_[A-Za-z0-9]{30,512}",
        rb"github_pat_\w{22,512}",
        rb"npm_[A-Za-z0-9]{36,512}",
        rb"AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN)" + _ASSIGNED,
        rb"aws_(?:secret_access_key|session_token)" + _ASSIGNED,
    ),
    rb"A(?:[KS]IA|Iza|ccessKey)": (
        # AWS
        rb"A[KS]IA(?<![A-Z]A.IA)[A-Z0-9]{16}(?![A-Z0-9])",
        rb"SecretAccessKey" + _ASSIGNED,
        # Google
        rb"AIza[\w-]{35}",
    ),
    # Google
    rb"29\.(?<=ya29\.)": (rb"ya29\.[\w.-]{20,4096}",),
    # A short bearer token needs a digit, to tell it from prose such as "Bearer authentication".
    rb"earer ": (
        rb"earer (?<=[Bb]earer ) {0,8}(%s{20,8192}|(?=%s{0,18}\d)%s{8,19})" % ((_BEARER,) * 3),
    ),
    rb"://": (
        # A password in an address, and Slack's webhooks
        rb'://(?:[^\s:/?#"\\]{0,256}:([^\s/?#"\\]{1,512})@'
        rb"|hooks\.slack\.com/services/([A-Za-z0-9/]{20,256}))",
    ),
}

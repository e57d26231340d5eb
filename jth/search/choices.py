"""Word lists for reading a statement's frame and stance, in English and Chinese."""

import re

from jth.search import words
from jth.search.terms import stem


def _table(text: str) -> dict[str, list[str]]:
    return {name.strip(): rest.split() for name, _, rest in (line.partition(":") for line in text.strip().splitlines())}


# Of each sort, a project normally picks one.
_CHOICES = _table("""
    indentation: tabs spaces
    package manager: npm pnpm yarn bun
    python manager: pip poetry uv pipenv conda
    formatter: black ruff prettier biome yapf
    test runner: pytest unittest jest vitest mocha
    build tool: webpack vite rollup esbuild maven gradle bazel cmake
    naming: camelcase snake_case kebab-case pascalcase
    line ends: lf crlf
    quotes: single double
    merging: squash rebase
    database: postgresql mysql sqlite mongodb mariadb oracle dynamodb
    framework: react vue angular svelte django flask fastapi
    programming language: python typescript javascript rust java kotlin golang
    format: json yaml toml xml csv protobuf png jpeg webp svg
    language: english chinese japanese german french spanish
    weekday: monday tuesday wednesday thursday friday saturday sunday
    frequency: hourly daily weekly monthly yearly
    switch: enabled disabled
    need: required optional
    truth: true false
    timing: synchronous asynchronous
    order: ascending descending
    visibility: public private
    length: short long
    theme: dark light
    level: debug info warning
    sequence: before after
    size: larger smaller
    hash: bcrypt argon2 argon2id scrypt pbkdf2 md5
    encoding: utf-8 gbk ascii
    locking: optimistic pessimistic
""")
SORTS = {value: sort for sort, values in _CHOICES.items() for value in values}
# Naming one of these says what the statement is about, and these words add nothing to that.
TOPIC_WORDS = {
    sort: set(map(stem, topic))
    for sort, topic in _table("""
        indentation: indent indentation code file source 缩 进 代 码
        package manager: install dependency package manager manage javascript 安 装 依 赖 包 管 理 器
        python manager: install dependency package manager manage 安 装 依 赖 包 管 理 器
        formatter: format formatter code 格 式 化 代 码
        test runner: test run runner write framework 测 试 框 架 运 行 跑
        build tool: build bundle bundler tool 构 建 打 包 工 具
        line ends: line ending file 换 行 符 文 件
        merging: merge commit branch 合 并
    """).items()
}
SPEAK_FOR_THEMSELVES = TOPIC_WORDS.keys()

SYNONYMS = {
    other: word
    for word, others in _table("""
        tabs: tab 制表符
        spaces: 空格
        postgresql: postgres
        camelcase: 驼峰
        snake_case: 下划线
        single: 单引号
        double: 双引号
        squash: squashed
        rebase: rebased
        english: 英文 英语
        chinese: 中文
        monday: mondays 周一 星期一
        tuesday: tuesdays 周二 星期二
        wednesday: wednesdays 周三 星期三
        thursday: thursdays 周四 星期四
        friday: fridays 周五 星期五
        saturday: saturdays 周六 星期六
        sunday: sundays 周日 星期日
        hourly: 每小时
        daily: nightly 每天 每日
        monthly: 每月
        millisecond: milliseconds ms 毫秒
        second: seconds 秒
        minute: minutes 分钟
        hour: hours 小时
        day: days 天
        week: weeks
        month: months 个月
        year: years
        enabled: enable 开启 启用 打开
        disabled: disable 关闭 禁用 停用
        required: mandatory 必填
        optional: 可选 选填
        synchronous: synchronously 同步
        asynchronous: asynchronously 异步
        ascending: 升序
        descending: 降序
        public: 公开
        private: 私有 私密
        larger: higher 越大
        smaller: lower 越小
        before: 之前
        after: 之后
        包含: 含
        short: brief concise 简短 简洁
        long: detailed verbose 详细
        dark: 深色
        light: 浅色
        optimistic: 乐观
        pessimistic: 悲观
        not: never no without forbidden prohibited banned disallowed avoid 不 禁止 严禁 没有 无需 别用 别把 勿
        use: using 使用 采用 改用
        keep: retain retained 保留 保存
    """).items()
    for other in others
}
SYNONYMS |= dict(zip("one two three four five six seven eight nine ten".split(), map(str, range(1, 11)), strict=True))
SYNONYMS |= {numeral: str(number) for number, numeral in enumerate("一二三四五六七八九十", 1)} | {"两": "2"}
# In seconds, or in bytes.
UNITS = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
UNITS |= {"month": 2_592_000, "year": 31_536_000, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}
NEGATIONS = {"not"}

_FILLERS = """
    must always may need allow use prefer project repo repository every currently set via
    必须 应该 需要 可以 允许 统一 一律 一定 始终 总是 我们 项目 现在 目前 通过 进行
    要 得 能 用 为 会 应 需 只 仅 请 本 每 改 成 到 上 里 中
""".split()
_MEANINGFUL = {"above", "below", "over", "under", "off"}
FILLERS = (words.STOP_WORDS - _MEANINGFUL) | words.STOP_CHARACTERS | set(map(stem, _FILLERS))
# Words that are read whole, so that the 不 of 不同 is no negation and the 一 of 统一 no number.
_WHOLE = [*SYNONYMS, *_FILLERS, *"不同 不过 唯一 第一 第二 第三 支持 包含 兼容 错误 步骤 节点 放在 存在".split()]
CHINESE_PHRASES = "|".join(sorted((re.escape(word) for word in _WHOLE if not word.isascii()), key=len, reverse=True))

# A number after one of these names a thing; it is not a value of one.
NUMBERED_THINGS = frozenset(
    "error issue ticket bug step phase worker shard rule fact case item pr status code 错误 码 步骤 节点 第".split()
)
# After these, a closing name is the statement's value: "errors go to Sentry".
LINKS = frozenset(
    "is are in on to at with by through via from called named under 是 为 在 到 于 放在 存在 使用 采用 用 改用".split()
)
# With these, several values hold at once: "it supports MySQL" and "it supports SQLite".
ADDITIVE = frozenset(
    map(stem, "support accept include contain compatible also available can export import 支持 包含 兼容".split())
)

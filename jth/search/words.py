"""Word lists for making terms."""

STOP_WORDS = frozenset(
    """
    a about above after again against all am an and any are as at be because been before being below between
    both but by can cannot could did do does doing down during each few for from further had has have having
    he her here hers herself him himself his how i if in into is it its itself just me more most my myself no
    nor not now of off on once only or other our ours ourselves out over own please same shall she should so
    some such than that the their theirs them themselves then there these they this those through to too
    under until up us very was we were what when where which while who whom whose why will with would you
    your yours yourself
    """.split()
)

# Chinese function characters. A pair that holds one is still a term, unless both are listed.
STOP_CHARACTERS = frozenset("的了是在和与或也都就吗呢吧啊呀么什怎哪这那我你他她它们个把被")
STOP_PAIRS = frozenset(["如何", "为什", "怎样", "一下", "可以", "应该", "帮我", "哪里", "哪些", "一个"])

# What the Snowball stemmer cannot relate.
IRREGULAR = {
    form: base
    for base, *forms in map(
        str.split,
        """
        begin began begun; break broke broken; bring brought; build built; buy bought; catch caught;
        child children; choose chose chosen; come came; draw drew drawn; drive drove driven; eat ate eaten;
        fall fell fallen; feel felt; find found; fly flew flown; forget forgot forgotten; freeze froze frozen;
        get got gotten; give gave given; go went gone; grow grew grown; hear heard; hide hid hidden; hold held;
        index indices; keep kept; know knew known; lead led; lose lost; make made; mean meant; meet met;
        overwrite overwrote overwritten; pay paid; person people; rebuild rebuilt; rewrite rewrote rewritten;
        run ran; say said; see saw seen; sell sold; send sent; speak spoke spoken; spend spent; take took taken;
        teach taught; tell told; think thought; throw threw thrown; win won; write wrote written
        """.split(";"),
    )
    for form in forms
}

# A sentence made of nothing but these asks for no memory.
SMALL_TALK = """
    ahead alright awesome bye carry cheers continue cool done excellent fine fix go going good great hello hey
    hi keep let lgtm look lot makes morning much next nice nope ok okay perfect proceed ready really retry right
    sense sorry sound step stop sure thank thanks thx try wait well work yeah yep yes
    """
SMALL_TALK_CHARACTERS = frozenset("谢好继续行嗯哦对可以没问题收到辛苦不错很棒开始再试一下步多感明白知道样做请您麻烦")

MONTHS = "january february march april may june july august september october november december".split()

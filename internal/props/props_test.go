package props_test

import (
	"bytes"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/props"
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func one(value string) *props.Set { return props.New(map[string]string{"aeron.x": value}) }

func TestDefinesOverrideFilesWhichOverrideVariables(t *testing.T) {
	for _, name := range []string{"AERON_A", "AERON_B", "AERON_C", "AERON_SOCKET_SO_RCVBUF"} {
		t.Setenv(name, "variable")
	}
	t.Setenv("AERON_EMPTY", "")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	id := flags.Int("id", 0, "")
	settings := props.AddFlags(flags)
	require.NoError(t, flags.Parse([]string{
		"-Daeron.a=first", "--id", "2", "-Daeron.a=0,a:1|endpoint=b", "-D", "aeron.d=",
		"--properties", file(t, "aeron.a=early\naeron.b=early\naeron.c=early"), file(t, "aeron.c=late"),
	}))
	set, err := settings.Load(flags.Args()...)
	require.NoError(t, err)
	assert.Equal(t, 2, *id)
	assert.Equal(t, map[string]string{
		"aeron.a": "0,a:1|endpoint=b", "aeron.b": "early", "aeron.c": "late", "aeron.d": "", "aeron.socket.so_rcvbuf": "variable",
	}, set.Select("aeron.a", "aeron.b", "aeron.c", "aeron.d", "aeron.socket.so_rcvbuf", "aeron.empty"))
}

func TestFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":            "aeron.dir=/é/${x}\n",
		"windows":          "\ufeffaeron.dir = /é/${x}  \r\n# note\r\n",
		"utf-16":           "\xff\xfea\x00e\x00r\x00o\x00n\x00.\x00d\x00i\x00r\x00=\x00/\x00\xe9\x00/\x00$\x00{\x00x\x00}\x00",
		"continued":        "! note\n  aeron.dir: /\\u00e9/\\\n    ${x}",
		"continued at end": "aeron.dir=/é/${x}\\",
		"continued, CRLF":  "aeron.dir=/é/\\\r\n    ${x}\r\n",
	} {
		set, err := props.Load(nil, []string{file(t, text)})
		require.NoError(t, err, name)
		assert.Equal(t, "/é/${x}", set.String("aeron.dir", ""), name)
	}
}

func TestBadSourcesAreNamed(t *testing.T) {
	_, err := props.Load([]string{"aeron.dir"}, nil)
	require.EqualError(t, err, `invalid argument "-Daeron.dir": want -Dname=value`)
	_, err = props.Load(nil, []string{filepath.Join(t.TempDir(), "missing")})
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = props.Load(nil, []string{file(t, "aeron.dir=/\xe9")})
	require.ErrorContains(t, err, "save it as UTF-8")
}

func TestSlipsThatWouldChangeAValueAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`aeron.cluster.dir="/data"`:                   "aeron.cluster.dir has quotes",
		"aeron.cluster.dir = '/data' ":                "aeron.cluster.dir has quotes",
		"aeron.cluster.members=0,a:1|\\ \n  1,b:1":    `starts "1,b" is no setting`,
		"aeron.cluster.members=0,a:1|\r\n  1,b:1":     `starts "1,b" is no setting`,
		"aeron.cluster.members=0,a:1\n  |1,b:1|2,c:1": `starts "|1,b" is no setting`,
	} {
		_, err := props.Load(nil, []string{file(t, text)})
		assert.ErrorContains(t, err, want)
	}
	_, err := props.Load(nil, []string{file(t, `shop.greeting="hello"`)})
	assert.NoError(t, err, "other programs' settings are their own affair")
}

func TestOnlyHarmlessClassesPass(t *testing.T) {
	for class, passes := range map[string]bool{
		"": true, "sleep-ms": true, "org.agrona.concurrent.BusySpinIdleStrategy": true,
		"com.example.BusySpinIdleStrategy": false,
	} {
		set := one(class)
		if set.IdleStrategies("aeron.x"); passes {
			assert.NoError(t, set.Err())
		} else {
			assert.ErrorContains(t, set.Err(), `aeron.x="`+class+`": must be unset, since a Java class cannot run here`)
		}
	}
}

func TestSuffixesAreJavas(t *testing.T) {
	for text, want := range map[string]int64{"1408": 1408, "8k": 8 << 10, "16M": 16 << 20, "2g": 2 << 30, "010": 10} {
		assert.Equal(t, want, one(text).Size("aeron.x", -1, 0, math.MaxInt64), text)
	}
	for text, want := range map[string]time.Duration{"7": 7, "7ns": 7, "7us": 7000, "7MS": 7e6, "7s": 7e9} {
		assert.Equal(t, want, one(text).Duration("aeron.x", -1, 0, math.MaxInt64), text)
	}
}

func TestMalformedNumbersAreRefused(t *testing.T) {
	for _, text := range []string{"", "k", "1.5m", "1 k", "4kb", "-1", "17179869184g", "1,024", "5s"} {
		set := one(text)
		assert.EqualValues(t, 9, set.Size("aeron.x", 9, 0, math.MaxInt64), text)
		assert.Error(t, set.Err(), text)
	}
	for _, text := range []string{"5m", "1.5s", "18446744074s"} {
		set := one(text)
		set.Duration("aeron.x", 0, 0, math.MaxInt64)
		assert.Error(t, set.Err(), text)
	}
}

func TestEveryFaultGivesNameValueAndWhatIsAllowed(t *testing.T) {
	set := props.New(map[string]string{"a": "3m", "b": "yes\n!", "c": "fast", "d": "3", "e": "1ns", "f": "shared"})
	set.PowerOfTwo("a", 0, 64<<10, 1<<30)
	set.Bool("b", false)
	set.Bool("b", false)
	set.Choice("c", "", "SHARED", "DEDICATED")
	set.Int("d", 0, 0, 2)
	set.Duration("e", 0, time.Millisecond, math.MaxInt64)
	assert.Equal(t, "SHARED", set.Choice("f", "", "SHARED", "DEDICATED"))
	require.EqualError(t, set.Err(), `a="3m": must be a power of two from 64k to 1g (a whole number, with k, m or g)
b="yes\n!": must be true or false
c="fast": must be one of SHARED, DEDICATED
d="3": must be a whole number from 0 to 2
e="1ns": must be a duration of at least 1ms (a whole number, with s, ms, us or ns)`)
}

func TestUnknownNamesDrawTheNearestKnownOne(t *testing.T) {
	t.Setenv("AERON_DIRR", "x")
	t.Setenv("AERON_HOME", "x")
	t.Setenv("AERON_MTU_LENGTH", "x")
	set, err := props.Load([]string{"aeron.mtu.lenght=1", "aeron.dir=x", "AERON_DIR=x", "skein.retain=1", "agrona.other=1",
		"skien.retain.snapshots=1", "orders.dir=x", "skein.log.format=json"}, nil)
	require.NoError(t, err)
	set.Declare("aeron.mtu.length", "skein.retain.snapshots")
	set.String("aeron.dir", "")

	var log bytes.Buffer
	set.WarnUnknown(slog.New(slog.NewTextHandler(&log, nil)))
	for _, want := range []string{
		"name=aeron.mtu.lenght nearest=aeron.mtu.length", "name=AERON_DIR nearest=aeron.dir",
		"name=AERON_DIRR nearest=AERON_DIR", "name=skein.retain nearest=skein.retain.snapshots",
		"name=skien.retain.snapshots nearest=skein.retain.snapshots",
	} {
		assert.Contains(t, log.String(), want)
	}
	for _, known := range []string{"name=aeron.dir", "agrona", "orders", "name=skein.log", "AERON_HOME", "name=AERON_MTU_LENGTH"} {
		assert.NotContains(t, log.String(), known)
	}
}

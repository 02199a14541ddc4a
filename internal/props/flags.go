package props

import (
	"slices"

	"github.com/spf13/pflag"
)

// Flags holds the settings named on a command line.
type Flags struct {
	defines, files []string
	// shorthands are flags that stand for one setting each.
	shorthands map[string]*pflag.Flag
}

// AddFlags adds -Dname=value and --properties FILE to a command's flags, and --log-level and --log-format,
// each of which overrides its setting.
func AddFlags(flags *pflag.FlagSet) *Flags {
	flags.String("log-level", "info", "debug, info, warn or error")
	flags.String("log-format", "text", "text or json")
	f := &Flags{shorthands: map[string]*pflag.Flag{logLevelSetting: flags.Lookup("log-level"), logFormatSetting: flags.Lookup("log-format")}}
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "set a property, as in -Daeron.mtu.length=8k (`name=value`)")
	flags.StringArrayVar(&f.files, "properties", nil, "read properties from this `file`")
	return f
}

// AddMemberFlags is AddFlags for a command that runs a member. It adds --id, --members and --http.
func AddMemberFlags(flags *pflag.FlagSet) *Flags {
	flags.Int("id", 0, "this member's id in the list")
	flags.String("members", "", `the whole cluster: "id,ingress,consensus,log,catchup,archive|..."`)
	flags.String("http", "", "serve metrics, health, readiness and status on this `host:port`")
	f := AddFlags(flags)
	for flag, setting := range map[string]string{"id": "aeron.cluster.member.id", "members": "aeron.cluster.members", "http": "skein.http.address"} {
		f.shorthands[setting] = flags.Lookup(flag)
	}
	return f
}

// Load returns the settings once the flags are parsed, and sets up the process's log as they ask.
// The files are read after those that the flags name.
func (f *Flags) Load(files ...string) (*Set, error) {
	defines := slices.Clone(f.defines)
	for setting, flag := range f.shorthands {
		if flag.Changed {
			defines = append(defines, setting+"="+flag.Value.String())
		}
	}
	set, err := Load(defines, slices.Concat(f.files, files))
	if err != nil {
		return nil, err
	}
	return set, set.setUpLog()
}

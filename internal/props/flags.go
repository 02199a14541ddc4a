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

// AddFlags adds -Dname=value and --properties FILE to a command's flags.
func AddFlags(flags *pflag.FlagSet) *Flags {
	f := &Flags{}
	flags.StringArrayVarP(&f.defines, "define", "D", nil, "set a property, as in -Daeron.mtu.length=8k (`name=value`)")
	flags.StringArrayVar(&f.files, "properties", nil, "read properties from this `file`")
	return f
}

// AddMemberFlags is AddFlags for a command that runs a member. It adds --id, --members, --http and --log-level,
// each of which overrides its setting.
func AddMemberFlags(flags *pflag.FlagSet) *Flags {
	flags.Int("id", 0, "this member's id in the list")
	flags.String("members", "", `the whole cluster: "id,ingress,consensus,log,catchup,archive|..."`)
	flags.String("http", "", "serve metrics, health, readiness and status on this `host:port`")
	flags.String("log-level", "info", "debug, info, warn or error; debug shows each step of an election")
	f := AddFlags(flags)
	f.shorthands = map[string]*pflag.Flag{
		"aeron.cluster.member.id": flags.Lookup("id"), "aeron.cluster.members": flags.Lookup("members"),
		"skein.http.address": flags.Lookup("http"), "skein.log.level": flags.Lookup("log-level"),
	}
	return f
}

// Load returns the settings once the flags are parsed. The files are read after those that the flags name.
func (f *Flags) Load(files ...string) (*Set, error) {
	defines := slices.Clone(f.defines)
	for setting, flag := range f.shorthands {
		if flag.Changed {
			defines = append(defines, setting+"="+flag.Value.String())
		}
	}
	return Load(defines, slices.Concat(f.files, files))
}

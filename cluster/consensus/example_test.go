package consensus_test

import (
	"crypto/subtle"
	"errors"
	"fmt"

	"github.com/skein/skein/cluster/consensus"
)

func ExampleParseMembers() {
	members, err := consensus.ParseMembers("0,a:9000,a:9001,a:9002,a:9003,a:9004|1,b:9000,b:9001,b:9002,b:9003,b:9004|")
	fmt.Println(members.IngressEndpoints(), err)
	// Output: 0=a:9000,1=b:9000 <nil>
}

// The Config goes in the field Consensus of cluster.Config, alike on every member.
func ExampleAuthenticatorFunc() {
	cfg := consensus.Config{Authenticator: consensus.AuthenticatorFunc(func(a consensus.Attempt) (consensus.Verdict, error) {
		if subtle.ConstantTimeCompare(a.Credentials, []byte("open sesame")) == 0 {
			return consensus.Verdict{}, errors.New("wrong password")
		}
		return consensus.Verdict{Principal: []byte("trader")}, nil
	})}

	for _, password := range []string{"open sesame", "open barley"} {
		verdict, err := cfg.Authenticator.Authenticate(consensus.Attempt{Credentials: []byte(password)})
		fmt.Printf("%q %v\n", verdict.Principal, err)
	}
	// Output:
	// "trader" <nil>
	// "" wrong password
}

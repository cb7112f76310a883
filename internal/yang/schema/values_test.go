package schema

import "testing"

func TestCanonical(t *testing.T) {
	for _, c := range []struct {
		forms []Form
		want  map[string]string
	}{
		{nil, map[string]string{"04": "04"}},
		{[]Form{Integer}, map[string]string{
			"04": "4", "+4": "4", "-004": "-4", "-0": "0", "000": "0", "100": "100", "018446744073709551615": "18446744073709551615",
			"04.0": "04.0", "": "", "-": "-", "-+4": "-+4", "04a": "04a",
		}},
		{[]Form{Decimal}, map[string]string{"01.50": "1.5", "10.0": "10", "100": "100", "-0.00": "0", "-00.050": "-0.05", "01.": "01.", ".50": ".50"}},
		{[]Form{Identity}, map[string]string{
			"bgp": "lab:bgp", "l:bgp": "lab:bgp", "lab:bgp": "lab:bgp", "isis": "extra:isis", "x:isis": "extra:isis",
			"static": "lab:static", "x:static": "extra:static", "x:bgp": "x:bgp", "rip": "rip",
		}},
		{[]Form{Address}, map[string]string{
			"2001:DB8:0:0::01": "2001:db8::1", "FE80::1%Eth0": "fe80::1%Eth0", "::ffff:c000:201": "::ffff:192.0.2.1", "192.0.2.1": "192.0.2.1", "Host": "Host",
		}},
		{[]Form{Prefix}, map[string]string{"192.0.2.9/24": "192.0.2.0/24", "2001:DB8::1/32": "2001:db8::/32", "192.0.2.9": "192.0.2.9"}},
		{[]Form{Host}, map[string]string{"2001:DB8:0::1/32": "2001:db8::1/32", "192.0.2.9/24": "192.0.2.9/24"}},
		{[]Form{Hex}, map[string]string{
			"00:1B:44:11:3A:B7": "00:1b:44:11:3a:b7", "00-1B-44-11-3A-B7": "00-1b-44-11-3a-b7", "0A": "0a", "": "",
			"F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6": "f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "FACE": "FACE", "A-B": "A-B", "0G": "0G",
		}},
		{[]Form{Bits}, map[string]string{" up  auto": "auto up", "": ""}},
		{[]Form{Bits, Integer}, map[string]string{"b a": "a b", "04": "4"}},
		{[]Form{Hex, Address}, map[string]string{"2001:DB8:0::1": "2001:db8::1"}},
		{[]Form{Integer, Address, Identity}, map[string]string{"04": "4", "0::1": "::1", "bgp": "lab:bgp", "Any": "Any"}},
	} {
		outline := sample()
		outline.Types[0] = Type{Forms: c.forms, Identities: []string{"extra:isis", "extra:static", "lab:bgp", "lab:static"}}
		leaf := mustNew(t, outline).Root.Child("lab", "site").Child("", "cell").KeyLeaves[0]
		for value, want := range c.want {
			if got := leaf.Canonical(value); got != want || leaf.Canonical(got) != got {
				t.Errorf("%v: %q is %q, and then %q; want %q", c.forms, value, got, leaf.Canonical(got), want)
			}
		}
	}
}

package s3source

import (
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func TestOnlyNamedObjectsMayBeRead(t *testing.T) {
	o := New(nil, []string{"arn:aws:s3:::lists/open/*", "arn:aws-cn:s3:::one/a.csv", "arn:aws:s3:::own/*"}, "own")
	for address, want := range map[string]problem.Code{
		"s3://lists/open/名单 1.csv":  "",
		"s3://one/a.csv":            "",
		"s3://one/a.csv.old":        errNotAllowed.Code,
		"s3://lists/opened.csv":     errNotAllowed.Code,
		"s3://lists2/open/a.csv":    errNotAllowed.Code,
		"s3://own/files/g/a":        errReserved.Code,
		"s3://lists/open/../shut/a": errAddress.Code,
		"s3://lists/open/":          errAddress.Code,
		"s3://lists":                errAddress.Code,
	} {
		if err := o.Check(address); (err == nil) != (want == "") || err != nil && !(problem.Template{Code: want}).Matches(err) {
			t.Errorf("%s gave %v, want %q", address, err, want)
		}
	}
	if err := New(nil, []string{""}, "own").Check("s3://one/a.csv"); !errNotAllowed.Matches(err) {
		t.Errorf("an empty parameter gave %v", err)
	}
}

package embedded

import (
	"cmp"
	"os"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errToken = problem.Template{Code: "serve.xxl_token", Message: "the executor token is blank, is the one that XXL-JOB ships, or holds a space or a character that is not printable ASCII", Fix: "change SECONDHAND_XXL_TOKEN, or unset it to have one generated"}
	errZone  = problem.Template{Code: "serve.xxl_zone", Message: `"{zone}" is not a time zone`, Fix: "give an IANA name, as in --xxl-zone Asia/Shanghai"}
)

func checkXXL(cfg Config) error {
	if cfg.XXLToken == "default_token" || strings.ContainsFunc(cfg.XXLToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errToken.At("", nil)
	}
	if _, err := time.LoadLocation(cfg.XXLZone); err != nil || cfg.XXLZone == "Local" {
		return errZone.At("", problem.Args{"zone": cfg.XXLZone})
	}
	return nil
}

// hostZone returns the IANA name of this machine's zone, which Go knows only as "Local", or "" if it has none.
func hostZone() string {
	// Either may be missing, and then names nothing.
	link, _ := os.Readlink("/etc/localtime")
	file, _ := os.ReadFile("/etc/timezone")
	return nameOf(time.Now(), strings.TrimPrefix(os.Getenv("TZ"), ":"), link, string(file), "UTC")
}

// nameOf returns the first name whose clock agrees with now's for a year. A container often has its host's clock and its image's name.
func nameOf(now time.Time, names ...string) string {
	for _, name := range names {
		_, below, _ := strings.Cut(name, "zoneinfo/")
		name = strings.TrimSpace(cmp.Or(below, name))
		zone, err := time.LoadLocation(name)
		agrees := err == nil && name != "" && name != "Local"
		for month := 0; agrees && month < 12; month++ {
			at := now.AddDate(0, month, 0)
			agrees = at.Format("-0700") == at.In(zone).Format("-0700")
		}
		if agrees {
			return name
		}
	}
	return ""
}

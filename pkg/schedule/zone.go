package schedule

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// zones maps a name to its *time.Location. Only real zones enter, so it stays small.
var zones sync.Map

// zoneName leaves out files that only some hosts have, such as "localtime" and "right/UTC".
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]{0,30}(/[A-Z][\w+-]{0,30}){0,2}$`)

var zoneWord = regexp.MustCompile(`[a-z]+`)

const maxZoneLength = 100

func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	if loc, ok := findZone(name); ok {
		return loc, nil
	}
	name = name[:min(len(name), maxZoneLength)]
	quoted := strconv.Quote(name) // escapes control characters
	args := problem.Args{"value": quoted[1 : len(quoted)-1]}
	for _, guess := range spellings(name) {
		if _, ok := findZone(guess); ok {
			args["suggestion"] = guess
			return nil, errZoneSpelling.At("zone", args)
		}
	}
	return nil, errZone.At("zone", args)
}

func findZone(name string) (*time.Location, bool) {
	if loc, ok := zones.Load(name); ok {
		return loc.(*time.Location), true
	}
	// "Local" would mean a different zone on each host.
	if name == "Local" || !zoneName.MatchString(name) {
		return nil, false
	}
	loc, err := time.LoadLocation(name)
	if err != nil {
		return nil, false
	}
	zones.Store(name, loc)
	return loc, true
}

// spellings returns name in the letter cases that IANA uses. Go cannot list the zones, so these are guesses.
func spellings(name string) []string {
	name = strings.ToLower(strings.Join(strings.Fields(name), "_"))
	titled := zoneWord.ReplaceAllStringFunc(name, func(word string) string {
		switch word {
		case "of", "es", "au":
			return word
		case "us", "gmt", "utc":
			return strings.ToUpper(word)
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	return []string{titled, strings.ToUpper(name)}
}

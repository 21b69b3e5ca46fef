package schedule

import "github.com/secondhand-scheduler/secondhand/pkg/problem"

// ErrNeverFires is the problem with a well-formed cron that matches no date, such as 30 February.
var ErrNeverFires = problem.Template{
	Code:    "schedule.never_fires",
	Message: `"{value}" never fires: no date has that day, month and year`,
	Fix:     `choose a day that the month has (L is its last in a six-field cron), or write "manual"`,
}

// The expression as a whole.
var (
	errTooLong = problem.Template{
		Code:    "schedule.too_long",
		Message: "the schedule is {length} bytes long and the limit is {max}",
		Fix:     "use ranges and steps in place of long lists",
	}
	errCharacter = problem.Template{
		Code:    "schedule.character",
		Message: "{value} cannot appear in a schedule",
		Fix:     "retype it with plain ASCII characters",
	}
	errForm = problem.Template{
		Code:    "schedule.form",
		Message: `"{value}" is not a known form of schedule`,
		Fix:     "use cron(…), rate(…), delay(…) or at(…), with nothing after the closing bracket",
	}
	errShorthand = problem.Template{
		Code:    "schedule.shorthand",
		Message: `"{value}" is not a known shorthand`,
		Fix:     `use @hourly, @daily, @weekly, @monthly, @yearly, "@every 90s" or "@delay 30s"`,
	}
	errFieldCount = problem.Template{
		Code:    "schedule.field_count",
		Message: `a cron has 5, 6 or 7 fields and "{value}" has {count}`,
		Fix:     `write it like "0 9 * * MON" (from minutes), "0 0 9 ? * MON" (from seconds) or "@every 90s"`,
	}
	errEventBridgeFields = problem.Template{
		Code:    "schedule.eventbridge_field_count",
		Message: `cron(…) has 6 fields and "{value}" has {count}`,
		Fix:     "give minute, hour, day of month, month, day of week and year, as in cron(0 9 ? * MON *)",
	}
	errZonePrefix = problem.Template{
		Code:    "schedule.zone_prefix",
		Message: `the schedule starts with "{value}"`,
		Fix:     `remove that and put "{zone}" in the zone field`,
	}
)

// One field of a cron.
var (
	errValue = problem.Template{
		Code:    "schedule.value",
		Message: `"{value}" is not valid in the {part} field`,
		Fix:     "use {allowed}, alone or in a list (a,b), range (a-b) or step (a/n), or use *",
	}
	errUnixValue = problem.Template{
		Code:    "schedule.unix_value",
		Message: `"{value}" is not valid in the {part} field of a five-field cron`,
		Fix:     "use * or {allowed} in lists, rising ranges and steps; L, W, # and ranges that wrap need a six-field cron",
	}
	errStep = problem.Template{
		Code:    "schedule.step",
		Message: `"{value}" has a bad step in the {part} field`,
		Fix:     `put a number from 1 to {max} after the slash; for a longer period use a rate, as in "@every 90m"`,
	}
	errMixedRange = problem.Template{
		Code:    "schedule.mixed_range",
		Message: `the range "{value}" in the {part} field mixes a name and a number`,
		Fix:     "use two names or two numbers",
	}
	errYearOrder = problem.Template{
		Code:    "schedule.year_order",
		Message: `the range "{value}" in the year field runs backwards`,
		Fix:     "put the earlier year first",
	}
	errMonthDay = problem.Template{
		Code:    "schedule.month_day",
		Message: `"{value}" is not valid in the day of month field`,
		Fix:     "write L (last day), L-3 (at most 30 days before it), 15W (weekday nearest a day from 1 to 31), LW or L-3W",
	}
	errNthWeekday = problem.Template{
		Code:    "schedule.nth_weekday",
		Message: `"{value}" is not valid in the day of week field`,
		Fix:     "write one weekday with L or with #1 to #5, as in FRIL or MON#3, and no list",
	}
	errDayFields = problem.Template{
		Code:    "schedule.day_fields",
		Message: `the day of month field is "{day}" and the day of week field is "{weekday}", but exactly one must be ?`,
		Fix:     `put ? in the one you do not use; for every day, write * in one and ? in the other`,
	}
	errAmbiguousWeekday = problem.Template{
		Code:    "schedule.ambiguous_weekday",
		Message: `"{value}" in the day of week field is ambiguous: Spring's day 1 is Monday and Quartz's is Sunday`,
		Fix:     "name the days, as in MON-FRI, or put ? in the day of month field to count from Sunday = 1",
	}
)

// Periods and instants.
var (
	errDuration = problem.Template{
		Code:    "schedule.duration",
		Message: `"{value}" is not a duration`,
		Fix:     "write it with the units h, m and s, as in 90s or 1h30m",
	}
	errAmount = problem.Template{
		Code:    "schedule.amount",
		Message: `"{value}" is not a period`,
		Fix:     `write a whole number and seconds, minutes, hours or days, as in "5 minutes"`,
	}
	errPeriod = problem.Template{
		Code:    "schedule.period",
		Message: `the period "{value}" is out of range`,
		Fix:     "use a whole number of seconds, from 1 second to {max} days",
	}
	errInstant = problem.Template{
		Code:    "schedule.time",
		Message: `"{value}" is not a valid date and time`,
		Fix:     "write at(2027-01-04T09:00:00) for a time in the job's zone, or 2027-01-04T09:00:00Z with Z or an offset",
	}
)

// Zones.
var (
	errZone = problem.Template{
		Code:    "zone.unknown",
		Message: `"{value}" is not an IANA time zone`,
		Fix:     "use a name such as Europe/Berlin, Asia/Shanghai or UTC",
	}
	errZoneSpelling = problem.Template{
		Code:    "zone.spelling",
		Message: `"{value}" is not an IANA time zone`,
		Fix:     `write "{suggestion}"`,
	}
)

func refuse(t problem.Template, args problem.Args) error { return t.At("schedule", args) }

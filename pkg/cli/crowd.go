package cli

import "github.com/spf13/cobra"

func (a *app) crowdCommand() *cobra.Command {
	return noun("crowd", "Check the CSV files of crowd jobs", a.checkCrowdCommand())
}

AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A Lambda function that works for one group of Secondhand. Deploy it in the scheduler's account and region.

Metadata:
  # The linter tries the empty defaults of the VPC parameters as IDs, though JoinsVpc leaves them out.
  cfn-lint: {config: {ignore_checks: [W1033]}}

Parameters:
  Url:
    Type: String
    Description: The scheduler's output of the same name.
    AllowedPattern: '^https?://\S+$'
    ConstraintDescription: must be a URL such as https://abc123.execute-api.us-east-1.amazonaws.com
  Group:
    Type: String
    Default: default
    MinLength: 1
    Description: The group whose jobs it runs.
  KeySecret:
    Type: String
    Description: The ARN of a secret in Secrets Manager whose whole text is a worker's key for the group.
    AllowedPattern: '^arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:\d{12}:secret:[\w/+=.@-]+$'
    ConstraintDescription: must be the full ARN of a secret
  Subnets:
    Type: String
    Default: ""
    Description: IDs of the subnets to run in, separated by commas. They need a way out to the internet, such as a NAT gateway.
    AllowedPattern: '^$|^subnet-[0-9a-f]+(,subnet-[0-9a-f]+){0,15}$'
    ConstraintDescription: must be up to 16 IDs such as subnet-0123456789abcdef0, with commas and no spaces between them
  SecurityGroups:
    Type: String
    Default: ""
    Description: IDs of the security groups in those subnets, separated by commas.
    AllowedPattern: '^$|^sg-[0-9a-f]+(,sg-[0-9a-f]+){0,4}$'
    ConstraintDescription: must be up to 5 IDs such as sg-0123456789abcdef0, with commas and no spaces between them
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: Give the same value to sam build and sam deploy. An emulator needs its host's.

Rules:
  SubnetsAndSecurityGroupsGoTogether:
    Assertions:
      - AssertDescription: Give both Subnets and SecurityGroups, or neither.
        Assert: !Or
          - !And [!Equals [!Ref Subnets, ""], !Equals [!Ref SecurityGroups, ""]]
          - !And [!Not [!Equals [!Ref Subnets, ""]], !Not [!Equals [!Ref SecurityGroups, ""]]]

Conditions:
  JoinsVpc: !Not [!Equals [!Ref Subnets, ""]]

Resources:
  WorkerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    DependsOn: WorkerLogs
    Properties:
      FunctionName: !Ref AWS::StackName
      CodeUri: .
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 900
      Role: !GetAtt WorkerRole.Arn
      # A sync can ring for more workers, and Lambda would cut such a chain at 16.
      RecursiveLoop: Allow
      # Each change of code or settings makes a version, which renews the registration.
      AutoPublishAlias: live
      AutoPublishAliasAllProperties: true
      Environment:
        Variables:
          SECONDHAND_URL: !Ref Url
          SECONDHAND_GROUP: !Ref Group
          SECONDHAND_API_KEY_SECRET: !Ref KeySecret
      VpcConfig: !If
        - JoinsVpc
        - SubnetIds: !Split [",", !Ref Subnets]
          SecurityGroupIds: !Split [",", !Ref SecurityGroups]
        - !Ref AWS::NoValue

  # Add what the handlers need here.
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: !If
        - JoinsVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt WorkerLogs.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Ref KeySecret

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}
      RetentionInDays: 30

  # The function saves its jobs, and asks the scheduler for the group's queue. A bad key or job fails the deploy.
  Registration:
    Type: Custom::Registration
    Properties:
      ServiceToken: !GetAtt WorkerFunction.Arn
      ServiceTimeout: "120"
      Version: !Ref WorkerFunction.Version
      Scheduler: !Ref Url
      Group: !Ref Group

  QueuePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
            Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${Registration.QueueName}

  # Each ring starts one worker.
  Rings:
    Type: AWS::Lambda::EventSourceMapping
    DependsOn: QueuePolicy
    Properties:
      FunctionName: !Ref WorkerFunction
      EventSourceArn: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${Registration.QueueName}
      BatchSize: 1
      ScalingConfig: {MaximumConcurrency: 50}

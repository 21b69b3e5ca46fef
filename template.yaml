AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Secondhand, a job scheduler that fires on the second.

Metadata:
  # The linter tries the empty defaults of the VPC parameters as IDs, though JoinsVpc leaves them out.
  cfn-lint: {config: {ignore_checks: [W1033]}}

Parameters:
  AllowedFunctions:
    Type: String
    Default: ""
    Description: ARNs of the Lambda functions that jobs may call, separated by commas. Each may end in *.
    AllowedPattern: '^$|^(arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:(\*|[\w-]{1,64}(\*|:\*|:[\w$.-]{1,128}\*?)?)(,(?!$)|$))+$'
    ConstraintDescription: must be ARNs such as arn:aws:lambda:us-east-1:123456789012:function:report, with commas and no spaces between them
  AllowedQueues:
    Type: String
    Default: ""
    Description: ARNs of the SQS queues that jobs may send to, separated by commas. Each may end in *.
    AllowedPattern: '^$|^(arn:aws[a-z-]*:sqs:[a-z0-9-]+:\d{12}:(\*|[\w-]{1,80}(\*|\.fifo)?)(,(?!$)|$))+$'
    ConstraintDescription: must be ARNs such as arn:aws:sqs:us-east-1:123456789012:orders, with commas and no spaces between them
  AllowedTopics:
    Type: String
    Default: ""
    Description: ARNs of the standard SNS topics that alert channels may publish to, separated by commas.
    AllowedPattern: '^$|^(arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]{1,256}(,(?!$)|$))+$'
    ConstraintDescription: must be ARNs such as arn:aws:sns:us-east-1:123456789012:alerts, with commas and no spaces between them
  AllowedCrowdFiles:
    Type: String
    Default: ""
    Description: ARNs of the S3 objects that jobs may name as crowd files, separated by commas. Each key may end in *.
    AllowedPattern: '^$|^(arn:aws[a-z-]*:s3:::[a-z0-9.-]{3,63}/(\*|[^,*?$\s]+\*?)(,(?!$)|$))+$'
    ConstraintDescription: must be ARNs such as arn:aws:s3:::campaigns/lists/*, with commas and no spaces between them
  MailSender:
    Type: String
    Default: ""
    Description: The address, verified in SES in this region, that alert channels may send mail from.
    AllowedPattern: '^$|^[\w.+-]+@[A-Za-z0-9.-]+$'
    ConstraintDescription: must be a bare address such as alerts@example.com
  XxlZone:
    Type: String
    Default: ""
    Description: The IANA time zone of the XXL-JOB admin routes, which stay off without one. Give the zone of the admin that they replace.
    AllowedPattern: '^$|^(UTC|[A-Z][A-Za-z]+(/[\w+-]+){1,2})$'
    ConstraintDescription: must be UTC or a name such as Asia/Shanghai
  ExecutorSubnets:
    Type: String
    Default: ""
    Description: IDs of the subnets from which XXL-JOB executors are called, separated by commas. Without any, they are called over the internet.
    AllowedPattern: '^$|^subnet-[0-9a-f]+(,subnet-[0-9a-f]+){0,15}$'
    ConstraintDescription: must be up to 16 IDs such as subnet-0123456789abcdef0, with commas and no spaces between them
  ExecutorSecurityGroups:
    Type: String
    Default: ""
    Description: IDs of the security groups of those calls, separated by commas.
    AllowedPattern: '^$|^sg-[0-9a-f]+(,sg-[0-9a-f]+){0,4}$'
    ConstraintDescription: must be up to 5 IDs such as sg-0123456789abcdef0, with commas and no spaces between them
  ApiRateLimit:
    Type: Number
    Default: 500
    MinValue: 1
    MaxValue: 5000
    Description: Requests a second, and in one burst, that the API takes before it answers 429.
  RetentionDays:
    Type: String
    Default: "30"
    Description: Days that runs are kept. Daily reports are kept for good.
    AllowedPattern: '^[1-9]\d{0,3}$'
    ConstraintDescription: must be a whole number from 1 to 9999
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: An emulator needs its host's. For x86_64, build with LAMBDA_GOARCH=amd64.
  AllowLoopback:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: For an emulator only. On AWS it would let jobs reach Lambda's runtime API.

Rules:
  SubnetsAndSecurityGroupsGoTogether:
    Assertions:
      - AssertDescription: Give both ExecutorSubnets and ExecutorSecurityGroups, or neither.
        Assert: !Or
          - !And [!Equals [!Ref ExecutorSubnets, ""], !Equals [!Ref ExecutorSecurityGroups, ""]]
          - !And [!Not [!Equals [!Ref ExecutorSubnets, ""]], !Not [!Equals [!Ref ExecutorSecurityGroups, ""]]]

Conditions:
  JoinsVpc: !Not [!Equals [!Ref ExecutorSubnets, ""]]
  CallsFunctions: !Not [!Equals [!Ref AllowedFunctions, ""]]
  CallsQueues: !Not [!Equals [!Ref AllowedQueues, ""]]
  PublishesAlerts: !Not [!Equals [!Ref AllowedTopics, ""]]
  ReadsCrowdFiles: !Not [!Equals [!Ref AllowedCrowdFiles, ""]]
  MailsAlerts: !Not [!Equals [!Ref MailSender, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Environment:
      Variables:
        SECONDHAND_MAIN_TABLE: !Ref MainTable
        SECONDHAND_SECRETS_TABLE: !Ref SecretsTable
        SECONDHAND_FAST_QUEUE: !Ref FastQueue
        SECONDHAND_SLOW_QUEUE: !Ref SlowQueue
        SECONDHAND_DEAD_QUEUE: !Ref DeadLetterQueue
        SECONDHAND_RETENTION_DAYS: !Ref RetentionDays
        SECONDHAND_ACCOUNT: !Ref AWS::AccountId
        SECONDHAND_ALLOW_LOOPBACK: !Ref AllowLoopback
        SECONDHAND_ALLOWED_FUNCTIONS: !Ref AllowedFunctions
        SECONDHAND_ALLOWED_QUEUES: !Ref AllowedQueues
        SECONDHAND_ALLOWED_CROWD_FILES: !Ref AllowedCrowdFiles
        SECONDHAND_ALLOWED_TOPICS: !Ref AllowedTopics
        # No circle: the integration refers to the API function, and HttpApi itself refers to nothing.
        SECONDHAND_PUBLIC_URL: !GetAtt HttpApi.ApiEndpoint
        # The functions have fixed names so that they can be listed here without a circular reference.
        SECONDHAND_OWN_FUNCTIONS: !Sub ${AWS::StackName}-tick,${AWS::StackName}-executor,${AWS::StackName}-api,${AWS::StackName}-relay
        SECONDHAND_RELAY_FUNCTION: !Sub ${AWS::StackName}-relay
        SECONDHAND_XXL_TOKEN_SECRET: !Ref XxlToken
        SECONDHAND_OWN_QUEUES: !Sub ${FastQueue.QueueName},${SlowQueue.QueueName},${DeadLetterQueue.QueueName}
        # No stack's name has an underscore, so this starts the names of no other stack's queues.
        SECONDHAND_BELL_PREFIX: !Sub ${AWS::StackName}_bell_
        SECONDHAND_FILES_BUCKET: !Ref FilesBucket

Resources:
  # ---- Tables. All three have the schema that pkg/dynamo expects.

  # Jobs, runs and reports.
  MainTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: x, Enabled: true}
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      AttributeDefinitions:
        - {AttributeName: p, AttributeType: S}
        - {AttributeName: s, AttributeType: S}
        - {AttributeName: wp, AttributeType: S}
        - {AttributeName: ws, AttributeType: S}
        - {AttributeName: sp, AttributeType: S}
        - {AttributeName: ss, AttributeType: S}
        - {AttributeName: op, AttributeType: S}
        - {AttributeName: os, AttributeType: S}
      GlobalSecondaryIndexes:
        - IndexName: work
          KeySchema: [{AttributeName: wp, KeyType: HASH}, {AttributeName: ws, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: state
          KeySchema: [{AttributeName: sp, KeyType: HASH}, {AttributeName: ss, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: owner
          KeySchema: [{AttributeName: op, KeyType: HASH}, {AttributeName: os, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}

  # Groups, users, sessions and keys. Only the API function can read it.
  AccessTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: x, Enabled: true}
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      AttributeDefinitions:
        - {AttributeName: p, AttributeType: S}
        - {AttributeName: s, AttributeType: S}
        - {AttributeName: wp, AttributeType: S}
        - {AttributeName: ws, AttributeType: S}
        - {AttributeName: sp, AttributeType: S}
        - {AttributeName: ss, AttributeType: S}
        - {AttributeName: op, AttributeType: S}
        - {AttributeName: os, AttributeType: S}
      GlobalSecondaryIndexes:
        - IndexName: work
          KeySchema: [{AttributeName: wp, KeyType: HASH}, {AttributeName: ws, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: state
          KeySchema: [{AttributeName: sp, KeyType: HASH}, {AttributeName: ss, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: owner
          KeySchema: [{AttributeName: op, KeyType: HASH}, {AttributeName: os, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}

  # Jobs' secrets and signing keys. The API function writes it and the executor reads it.
  SecretsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: x, Enabled: true}
      KeySchema: [{AttributeName: p, KeyType: HASH}, {AttributeName: s, KeyType: RANGE}]
      AttributeDefinitions:
        - {AttributeName: p, AttributeType: S}
        - {AttributeName: s, AttributeType: S}
        - {AttributeName: wp, AttributeType: S}
        - {AttributeName: ws, AttributeType: S}
        - {AttributeName: sp, AttributeType: S}
        - {AttributeName: ss, AttributeType: S}
        - {AttributeName: op, AttributeType: S}
        - {AttributeName: os, AttributeType: S}
      GlobalSecondaryIndexes:
        - IndexName: work
          KeySchema: [{AttributeName: wp, KeyType: HASH}, {AttributeName: ws, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: state
          KeySchema: [{AttributeName: sp, KeyType: HASH}, {AttributeName: ss, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: owner
          KeySchema: [{AttributeName: op, KeyType: HASH}, {AttributeName: os, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}

  # ---- Crowd files

  FilesBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption: {ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]}
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}
          # Uploads that were never checked.
          - {Status: Enabled, Prefix: uploads/, ExpirationInDays: 1}

  # ---- Queues. The visibility timeout is six times the executor's, as AWS advises.
  # The tick's sweep recovers lost triggers long before SQS delivers them again.

  FastQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 5400
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5}

  SlowQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 5400
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 5}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # What the engine needs, in every function but the relay.
  EnginePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"]
            Resource: !GetAtt MainTable.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: !Sub ${MainTable.Arn}/index/*
          # On AWS this matches only SendMessage, which covers batches. MiniStack wants SendMessageBatch too.
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: [!GetAtt FastQueue.Arn, !GetAtt SlowQueue.Arn]

  # What the executor and API functions need for workers and crowd files.
  BoardPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Each group's queue is made when it is first needed.
          - Effect: Allow
            Action: ["sqs:CreateQueue", "sqs:SendMessage*"]
            Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}_bell_*
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: !Sub ${FilesBucket.Arn}/*
          # Without this, S3 answers for a missing key that access is denied.
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt FilesBucket.Arn

  # ---- Tick

  TickFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    DependsOn: TickLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tick
      Description: Queues the coming fires, sweeps up after faults and updates the reports.
      CodeUri: .
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 120
      Role: !GetAtt TickRole.Arn
      # The next tick is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  TickRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref EnginePolicy]
      Policies:
        - PolicyName: tick
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt TickLogs.Arn

  TickLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-tick
      RetentionInDays: 30

  # ---- Executor

  ExecutorFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    DependsOn: ExecutorLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-executor
      Description: Calls each job's target on its second and records the run.
      CodeUri: .
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 900
      Role: !GetAtt ExecutorRole.Arn
      # Retries and waits go back through SQS, and Lambda would cut such a chain at 16. The engine bounds its own.
      RecursiveLoop: Allow
      # With any batching window, a quiet queue can wait 20 seconds. With no MaximumConcurrency, it falls to 2 pollers.
      # The caps leave 300 of an account's usual 1,000. They are not parameters, which MiniStack would pass on as text.
      Events:
        Fast:
          Type: SQS
          Properties:
            Queue: !GetAtt FastQueue.Arn
            ScalingConfig: {MaximumConcurrency: 500}
            BatchSize: 10
            MaximumBatchingWindowInSeconds: 0
            FunctionResponseTypes: [ReportBatchItemFailures]
        Slow:
          Type: SQS
          Properties:
            Queue: !GetAtt SlowQueue.Arn
            ScalingConfig: {MaximumConcurrency: 200}
            BatchSize: 10
            MaximumBatchingWindowInSeconds: 0
            FunctionResponseTypes: [ReportBatchItemFailures]

  ExecutorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref EnginePolicy, !Ref BoardPolicy]
      Policies:
        - PolicyName: executor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ExecutorLogs.Arn
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt FastQueue.Arn, !GetAtt SlowQueue.Arn]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: dynamodb:BatchGetItem
                Resource: !GetAtt SecretsTable.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt XxlToken.Id
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt RelayFunction.Arn
              - !If
                - CallsFunctions
                - Effect: Allow
                  Action: lambda:InvokeFunction
                  # Each ARN twice: as it is, and with :* for its versions and aliases.
                  Resource: !Split
                    - ","
                    - !Sub
                      - ${AllowedFunctions},${Qualified}:*
                      - Qualified: !Join [":*,", !Split [",", !Ref AllowedFunctions]]
                - !Ref AWS::NoValue
              - !If
                - ReadsCrowdFiles
                - Effect: Allow
                  Action: s3:GetObject
                  Resource: !Split [",", !Ref AllowedCrowdFiles]
                - !Ref AWS::NoValue
              - !If
                - CallsQueues
                - Effect: Allow
                  Action: ["sqs:GetQueueUrl", "sqs:SendMessage"]
                  Resource: !Split [",", !Ref AllowedQueues]
                - !Ref AWS::NoValue
              - !If
                - PublishesAlerts
                - Effect: Allow
                  Action: sns:Publish
                  Resource: !Split [",", !Ref AllowedTopics]
                - !Ref AWS::NoValue
              - !If
                - MailsAlerts
                - Effect: Allow
                  Action: ["ses:SendEmail", "ses:SendRawEmail"]
                  # The identity may be the address or its domain, and may have a default configuration set.
                  Resource:
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:configuration-set/*
                  Condition: {StringEquals: {"ses:FromAddress": !Ref MailSender}}
                - !Ref AWS::NoValue
              # IAM cannot do the same for the relay and the stack's queues, which the engine uses. The code refuses them all.
              - Effect: Deny
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-tick:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-executor:*
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-api:*

  ExecutorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-executor
      RetentionInDays: 30

  # ---- Relay

  RelayFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    DependsOn: RelayLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-relay
      Description: Makes every call to an XXL-JOB executor.
      CodeUri: .
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 25
      Role: !GetAtt RelayRole.Arn
      VpcConfig: !If
        - JoinsVpc
        - SubnetIds: !Split [",", !Ref ExecutorSubnets]
          SecurityGroupIds: !Split [",", !Ref ExecutorSecurityGroups]
        - !Ref AWS::NoValue

  RelayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      # Lambda makes the network interfaces with this role.
      ManagedPolicyArns: !If
        - JoinsVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt RelayLogs.Arn

  RelayLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-relay
      RetentionInDays: 30

  XxlToken:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The token that ${AWS::StackName} shares with XXL-JOB executors.
      GenerateSecretString: {PasswordLength: 40, ExcludePunctuation: true}

  # ---- API

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    DependsOn: ApiLogs
    Properties:
      FunctionName: !Sub ${AWS::StackName}-api
      Description: Serves the REST API and the XXL-JOB routes.
      CodeUri: .
      Architectures: [!Ref Architecture]
      MemorySize: 1024
      Timeout: 29
      Role: !GetAtt ApiRole.Arn
      Environment:
        Variables:
          SECONDHAND_ACCESS_TABLE: !Ref AccessTable
          SECONDHAND_API_KEY_SECRET: !Ref ApiKeySecret
          SECONDHAND_ADMIN_PASSWORD_SECRET: !Ref AdminPasswordSecret
          SECONDHAND_XXL_ZONE: !Ref XxlZone
          SECONDHAND_BELL_ROLE: !GetAtt BellRole.Arn

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref EnginePolicy, !Ref BoardPolicy]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action: ["dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"]
                Resource: [!GetAtt AccessTable.Arn, !GetAtt SecretsTable.Arn]
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!GetAtt ApiKeySecret.Id, !GetAtt AdminPasswordSecret.Id, !GetAtt XxlToken.Id]
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt RelayFunction.Arn
              # The API sends test messages.
              - !If
                - PublishesAlerts
                - Effect: Allow
                  Action: sns:Publish
                  Resource: !Split [",", !Ref AllowedTopics]
                - !Ref AWS::NoValue
              - !If
                - MailsAlerts
                - Effect: Allow
                  Action: ["ses:SendEmail", "ses:SendRawEmail"]
                  # The identity may be the address or its domain, and may have a default configuration set.
                  Resource:
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:configuration-set/*
                  Condition: {StringEquals: {"ses:FromAddress": !Ref MailSender}}
                - !Ref AWS::NoValue

  # Idle workers get sessions of this role, each narrowed to their group's queue.
  BellRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !GetAtt ApiRole.Arn}}]
      Policies:
        - PolicyName: bell
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
                Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}_bell_*

  # Apart from ApiRole, to which BellRole refers.
  OfferPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ApiRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Resource: !GetAtt BellRole.Arn}]

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-api
      RetentionInDays: 30

  ApiKeySecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The root API key of ${AWS::StackName}.
      GenerateSecretString: {PasswordLength: 40, ExcludePunctuation: true}

  AdminPasswordSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: !Sub The first password of the user admin of ${AWS::StackName}.
      GenerateSecretString: {PasswordLength: 32, ExcludePunctuation: true}

  # Spelt out because MiniStack deploys SAM's HttpApi event with no routes.
  HttpApi:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  HttpApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref HttpApi
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  HttpApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref HttpApi
      RouteKey: $default
      Target: !Sub integrations/${HttpApiIntegration}

  HttpApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref HttpApi
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingRateLimit: !Ref ApiRateLimit, ThrottlingBurstLimit: !Ref ApiRateLimit}

  HttpApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref ApiFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${HttpApi}/*

Outputs:
  Url:
    Description: The REST API. Set SECONDHAND_URL to it.
    Value: !GetAtt HttpApi.ApiEndpoint
  ShowApiKey:
    Description: Prints the root API key. Set SECONDHAND_API_KEY to it.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${ApiKeySecret} --query SecretString --output text
  ShowAdminPassword:
    Description: Prints the first password of the user admin.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${AdminPasswordSecret} --query SecretString --output text
  ShowXxlToken:
    Description: Prints the access token for XXL-JOB executors.
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${XxlToken} --query SecretString --output text
  FastQueueUrl:
    Description: Triggers of jobs whose calls return quickly.
    Value: !Ref FastQueue
  SlowQueueUrl:
    Description: Triggers of the other jobs.
    Value: !Ref SlowQueue
  DeadLetterQueueUrl:
    Description: Messages that could not be handled, kept for 14 days.
    Value: !Ref DeadLetterQueue
